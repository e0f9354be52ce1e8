-- Settle's outbox, format 1. Safe to run twice.
create table if not exists settle_outbox (
    id           bigint not null auto_increment primary key,
    aggregate    text not null,
    event_key    text,
    event_prefix text,
    event_all    boolean not null default false,
    event_now    boolean not null default false,
    reason       text,
    traceparent  text,
    created_at   timestamp(3) not null default current_timestamp(3),
    event_tag    text
) engine = InnoDB, default character set utf8mb4;

-- Which fleet takes the rows. A second one, with another Redis, would take them from the first.
create table if not exists settle_fleet (
    id         integer not null primary key,
    fleet      varchar(64) not null,
    term       varchar(64) not null,
    held_until bigint not null
) engine = InnoDB;
insert ignore into settle_fleet values (1, '', '', 0);
