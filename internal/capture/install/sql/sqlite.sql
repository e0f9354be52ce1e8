-- Settle's outbox, format 1. Safe to run twice.
create table if not exists settle_outbox (
    -- Never used again, or a slow relay would delete a new row in place of one that it has sent.
    id           integer primary key autoincrement,
    aggregate    text not null,
    event_key    text,
    event_prefix text,
    event_all    boolean not null default false,
    event_now    boolean not null default false,
    reason       text,
    traceparent  text,
    created_at   text not null default (strftime('%Y-%m-%d %H:%M:%f', 'now')),
    event_tag    text
);

-- Which fleet takes the rows. A second one, with another Redis, would take them from the first.
create table if not exists settle_fleet (
    id         integer not null primary key,
    fleet      varchar(64) not null,
    term       varchar(64) not null,
    held_until bigint not null
);
insert or ignore into settle_fleet values (1, '', '', 0);
