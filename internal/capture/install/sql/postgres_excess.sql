-- Each object and role where the role has more than it needs.
select kind, name, owner, case grantee when 0 then 'public' else grantee::regrole::text end as role
from (
    select id, kind, bare_name, name, home, owner, grantee, array_agg(privilege_type) as rights
    from object, aclexplode(acl) where grantee <> owner and grantee <> all ({relays})
    group by id, kind, bare_name, name, home, owner, grantee
) as held left join actor on actor.id = grantee
where case
    when grantee = 0 then true
    when kind = 'sequence' then rights <> '{SELECT}' or actor.reads_all is not true
    when kind = 'table' and actor.id is not null
        and rights <@ array[case when actor.reads_all then 'SELECT' end, case bare_name when 'settle_outbox' then 'INSERT' end] then false
    -- A grant that was made for Settle stays. These came from GRANT ALL, or from default privileges.
    when kind = 'table' then rights && '{TRUNCATE, REFERENCES, TRIGGER}' or exists (
        select from pg_default_acl d, aclexplode(defaclacl) given
        where defaclobjtype = 'r' and defaclrole = owner and defaclnamespace in (0, home) and given.grantee = held.grantee
        group by d.oid having array_agg(given.privilege_type) <@ rights)
    -- Another relay calls lookups too.
    when starts_with(bare_name, 'settle_lookup_') then not coalesce(has_table_privilege(grantee, to_regclass('settle_lookups'), 'delete'), false)
    -- The owner of a partitioned table gives its triggers to each new partition.
    else not exists (select from pg_trigger join pg_class c on c.oid = tgrelid where tgfoid = held.id and relkind = 'p' and relowner = grantee)
end
