create table team (id int primary key, name text not null, private bool not null);
create table member (team_id int not null references team, name text not null);
insert into team values (1, 'red', false);
insert into member values (1, 'ada');
