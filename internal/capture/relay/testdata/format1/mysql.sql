-- An outbox as format 1 left it. Every later release must drain it: never edit this file.
create table if not exists settle_outbox (
    id           bigint not null auto_increment primary key,
    aggregate    text not null,
    event_key    text,
    event_prefix text,
    event_all    boolean not null default false,
    event_now    boolean not null default false,
    reason       text,
    traceparent  text,
    created_at   timestamp(3) not null default current_timestamp(3)
) engine = InnoDB, default character set utf8mb4;
insert into settle_outbox (aggregate, event_key, reason) values ('board', '42', 'solve');
insert into settle_outbox (aggregate) values ('totals');
insert into settle_outbox (aggregate, event_prefix, event_now) values ('board', 'team/7/', true);
insert into settle_outbox (aggregate, event_all, traceparent) values ('board', true, '00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01');
