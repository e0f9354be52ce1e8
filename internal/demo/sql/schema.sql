create table teams (
  id   integer primary key,
  name text not null unique
);

create table players (
  id      integer primary key,
  name    text not null unique,
  team_id integer references teams,
  banned  boolean not null default false,
  skill   integer not null default (20 + abs(random() % 80))
);

create table challenges (
  id         integer primary key autoincrement,
  name       text not null,
  points     integer not null default (300 + 100 * abs(random() % 5)),
  difficulty integer not null default (abs(random() % 60))
);

create table solves (
  id           integer primary key autoincrement,
  player_id    integer not null references players,
  challenge_id integer not null references challenges on delete cascade,
  at           integer not null, -- milliseconds into the contest
  unique (challenge_id, player_id)
);

-- A banned player's solves count for nothing, until the ban is lifted.
create view counted as
select s.*, p.team_id
from solves s join players p on p.id = s.player_id
where not p.banned;

-- A challenge's points fall as more players solve it, so one solve changes the
-- score of everyone who solved it before.
create view worth as
select c.id as challenge_id, c.points * 60 / (59 + count(*)) as points, min(s.id) as first_solve
from challenges c join counted s on s.challenge_id = c.id
group by c.id;
