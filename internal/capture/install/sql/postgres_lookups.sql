-- Changes whose keys the relay must look up. An earlier release's relay never reads them.
create table if not exists settle_lookups (
    id         bigint generated always as identity primary key,
    aggregate  text not null,
    lookup     text not null,
    args       text not null,
    reason     text,
    created_at timestamptz not null default clock_timestamp()
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false);
