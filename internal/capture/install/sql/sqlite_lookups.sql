-- Changes whose keys the relay must look up. An earlier release's relay never reads them.
create table if not exists settle_lookups (
    id         integer primary key autoincrement,
    aggregate  text not null,
    lookup     text not null,
    args       text not null,
    reason     text,
    created_at text not null default (strftime('%Y-%m-%d %H:%M:%f', 'now'))
);
