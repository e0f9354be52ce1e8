-- What Settle has installed.
select oid as id, case relkind when 'S' then 'sequence' else 'table' end as kind, relname as bare_name, oid::regclass::text as name,
    relnamespace as home, relowner as owner, relacl as acl
from pg_class where relname ~ '^settle_(outbox|lookups|rules|fleet|needs)(_id_seq)?$'
    and relnamespace = (select relnamespace from pg_class where oid = to_regclass('settle_outbox'))
union all
select oid, 'function', proname, oid::regprocedure::text, pronamespace, proowner, coalesce(proacl, acldefault('f', proowner))
from pg_proc where prosecdef and proname ~ '^settle_(lookup_[0-9a-f]{16}_[a-z]+|(outbox|follow)_.*_[0-9a-f]{8})$'
    and pronamespace = (select relnamespace from pg_class where oid = to_regclass('settle_outbox'))
