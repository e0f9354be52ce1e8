-- Settle's outbox, format 1. Safe to run twice.
create table if not exists settle_outbox (
    id           bigint generated always as identity,
    aggregate    text not null,
    event_key    text,
    event_prefix text,
    event_all    boolean not null default false,
    event_now    boolean not null default false,
    reason       text,
    traceparent  text,
    created_at   timestamptz not null default clock_timestamp(),
    event_tag    text,
    -- With the time, so that the rows of a restored dump collide with none.
    primary key (id, created_at)
) with (
    -- Every row is soon deleted, so vacuum by their number and at full speed.
    autovacuum_vacuum_scale_factor = 0,
    autovacuum_vacuum_threshold = 10000,
    autovacuum_vacuum_cost_delay = 0,
    -- Giving empty pages back takes a lock that would hold up the app's writes.
    vacuum_truncate = false
);
-- An older table lacks this column. ALTER would take its lock even if there were nothing to add.
do $$ begin
    if not exists (select from pg_attribute where attrelid = 'settle_outbox'::regclass and attname = 'event_tag') then
        alter table settle_outbox add column event_tag text;
    end if;
end $$;

-- Which fleet takes the rows. A second one, with another Redis, would take them from the first.
create unlogged table if not exists settle_fleet (
    id         integer not null primary key,
    fleet      varchar(64) not null,
    term       varchar(64) not null,
    held_until bigint not null
);

-- The rules that running relays need. An installation keeps those, and the log's reader carries them out.
create unlogged table if not exists settle_needs (
    id        text primary key,
    aggregate text not null,
    need      text not null,
    token     uuid not null default gen_random_uuid(),
    seen_at   timestamptz not null default now()
);
