with home as (
        select relnamespace as id from pg_class where oid = to_regclass('settle_outbox')
    ), object (id, kind, name, owner, acl) as (
        select oid, case relkind when 'S' then 'sequence' else 'table' end, oid::regclass::text, relowner, relacl from pg_class, home
        where relnamespace = home.id and relname ~ '^settle_(outbox|lookups|rules)(_id_seq)?$'
        union all
        select oid, 'function', oid::regprocedure::text, proowner, coalesce(proacl, acldefault('f', proowner)) from pg_proc, home
        where pronamespace = home.id and prosecdef and proname ~ '^settle_(lookup_[0-9a-f]{16}_[a-z]+|(outbox|follow)_.*_[0-9a-f]{8})$'
    ), held as (
        select id, kind, name, owner, grantee, array_agg(privilege_type) as rights from object, aclexplode(acl)
        where grantee <> owner group by id, kind, name, owner, grantee
    )
    select kind, name, owner, case grantee when 0 then 'public' else grantee::regrole::text end as role
    from held left join pg_roles r on r.oid = grantee
    where not coalesce({is relay}, false) and case
        when grantee = 0 or kind = 'sequence' then true
        -- A grant that was made for Settle stays. These came from GRANT ALL, or from default privileges.
        when kind = 'table' then rights && '{TRUNCATE, REFERENCES, TRIGGER}' or exists (
            select from pg_default_acl d, aclexplode(defaclacl) given where defaclobjtype = 'r' and given.grantee = held.grantee
            group by d.oid having array_agg(given.privilege_type) <@ rights)
        -- Another relay calls lookups too.
        when name ~ 'settle_lookup_[0-9a-f]{16}_' then not coalesce(has_table_privilege(grantee, to_regclass('settle_lookups'), 'delete'), false)
        -- The owner of a partitioned table gives its triggers to each new partition.
        else not exists (select from pg_trigger join pg_class c on c.oid = tgrelid where tgfoid = held.id and relkind = 'p' and relowner = grantee)
    end
