-- Ranks the entrants. Of two equal scores, the one reached earlier wins.
scored as materialized (
  select e.*, w.points, e.solve = w.first_solve as first
  from earned e join worth w using (challenge_id)
),
totals as (
  select entrant_id, sum(points) as score, count(*) as solves, sum(first) as firsts, max(solve) as latest
  from scored
  group by entrant_id
),
standings as (
  select row_number() over (order by score desc nulls last, latest, id) as rank, e.*,
    coalesce(score, 0) as score, coalesce(solves, 0) as solves, coalesce(firsts, 0) as firsts
  from entrants e left join totals on entrant_id = e.id
)
