-- The entrants are the teams. Each earns a challenge once, by its earliest
-- solver, and players take their solves along. standings.sql goes on from here.
with entrants as (
  select t.id, t.name, null as team, count(*) as members
  from teams t join players p on p.team_id = t.id
  where not p.banned
  group by t.id
),
earned as (
  select team_id as entrant_id, challenge_id, min(id) as solve, min(at) as at
  from counted
  group by team_id, challenge_id
),
