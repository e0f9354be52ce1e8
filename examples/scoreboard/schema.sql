-- The app's own tables. The app knows nothing of Settle.
create table players (
    id     bigint primary key,
    name   text not null,
    banned boolean not null default false,
    seen   timestamptz
);

create table solves (
    id         bigint generated always as identity primary key,
    contest_id bigint not null,
    player_id  bigint not null references players,
    points     integer not null
);
create index on solves (contest_id);

insert into players (id, name) values (1, 'ada'), (2, 'lin');
