-- Changes whose keys the relay must look up. An earlier release's relay never reads them.
create table if not exists settle_lookups (
    id         bigint not null auto_increment primary key,
    aggregate  text not null,
    lookup     text not null,
    args       longtext not null,
    reason     text,
    created_at timestamp(3) not null default current_timestamp(3)
) engine = InnoDB, default character set utf8mb4;
