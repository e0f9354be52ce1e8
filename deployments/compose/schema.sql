create table solves (
    contest_id bigint  not null,
    name       text    not null,
    points     integer not null
);

create index on solves (contest_id);

insert into solves values (1, 'red', 300), (1, 'blue', 250), (1, 'red', 100);
