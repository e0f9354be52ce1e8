-- The entrants are the players. standings.sql goes on from here.
with entrants as (
  select p.id, p.name, t.name as team, null as members
  from players p left join teams t on t.id = p.team_id
  where not p.banned
),
earned as (
  select player_id as entrant_id, challenge_id, id as solve, at from counted
),
