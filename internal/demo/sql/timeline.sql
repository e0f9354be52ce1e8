-- The running score of the top ten, at today's points.
select id, name, at, sum(points) over (partition by id order by solve) as score, first
from standings join scored on entrant_id = id
where rank <= 10
order by rank, solve
