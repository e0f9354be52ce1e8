-- Changes whose keys the relay must look up.
create table if not exists settle_lookups (
    id         bigint generated always as identity,
    aggregate  text not null,
    lookup     text not null,
    args       text not null,
    reason     text,
    created_at timestamptz not null default clock_timestamp(),
    primary key (id, created_at)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
