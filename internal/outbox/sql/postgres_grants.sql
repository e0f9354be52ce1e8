-- Default privileges may give every new object to a role such as anon. That one could
-- empty the outbox, and read past row security through a lookup.
declare
    relay oid := (select oid from pg_roles where rolname = {relay});
    writers oid[] := array(select oid from pg_roles where rolcanlogin and has_table_privilege(oid, 'settle_outbox', 'insert'));
    excess record;
    losers text[] := '{}';
    writer oid;
begin
    -- Twice, since who may call a lookup depends on who is left with the tables.
    for pass in 1..2 loop
        for excess in {excess} and pg_has_role(owner, 'usage')
        loop
            execute format('revoke all on %s %s from %s cascade', excess.kind, excess.name, excess.role);
            losers := array_remove(losers, excess.role) || excess.role;
        end loop;
    end loop;

    -- The relay may have had its rights through one of those, and an app that writes its own rows must not fail.
    if losers <> '{}' and relay is not null then
        for excess in select name, rights from (values ('settle_outbox', 'select, update, delete'), ('settle_lookups', 'select, update, delete'),
            ('settle_rules', 'select')) as needed (name, rights) where to_regclass(name) is not null
        loop
            execute format('grant %s on %s to %s', excess.rights, excess.name, relay::regrole);
        end loop;
    end if;
    foreach writer in array writers loop
        if not has_table_privilege(writer, 'settle_outbox', 'insert') then
            execute format('grant insert on settle_outbox to %s', writer::regrole);
        end if;
    end loop;
    if losers <> '{}' then
        raise notice 'Settle took its objects from %; a role that writes to settle_outbox and cannot log in needs GRANT INSERT', array_to_string(losers, ', ');
    end if;
end;
