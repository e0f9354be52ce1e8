-- The rules that were derived from each followed query, and that the triggers carry out.
create table if not exists settle_rules (
    aggregate text primary key,
    rules     jsonb not null
);
