-- Default privileges may give every new object to a role such as anon. That one could
-- empty the outbox, and read past row security through a lookup.
declare
    -- A pooler may want a project's name after the role's.
    relays oid[] := array(select oid from pg_roles where rolname in ({relay}, split_part({relay}, '.', 1)));
    step record;
    losers text[] := '{}';
begin
    relays := relays || array(select r.oid from pg_roles r, pg_db_role_setting where setrole = any (relays) and 'role=' || rolname = any (setconfig));
    if relays = '{}' then -- then any that can do a relay's work may be one
        relays := array(select oid from pg_roles where rolcanlogin and has_table_privilege(oid, 'settle_outbox', 'delete'));
    end if;

    -- Twice, since who may call a lookup depends on who is left with the tables.
    for pass in 1..2 loop
        for step in {with}
            select 'revoke' as action, kind, name, role, 'all' as privilege from excess where pg_has_role(owner, 'usage')
            union all
            -- The relay, an app that writes its own rows, and a backup may have had these through such a role.
            select 'grant', kind, name, actor.id::regrole::text, privilege
            from actor, object, unnest('{select, insert, update, delete}'::text[]) as privilege
            where case kind when 'function' then false else has_table_privilege(actor.id, object.id, privilege) end and case privilege
                when 'insert' then bare_name = 'settle_outbox'
                when 'select' then reads_all or actor.id = any (relays)
                else kind = 'table' and actor.id = any (relays)
            end
            order by action desc
        loop
            if step.action = 'revoke' then
                execute format('revoke all on %s %s from %s cascade', step.kind, step.name, step.role);
                losers := array_remove(losers, step.role) || step.role;
            elsif not has_table_privilege(step.role::regrole, step.name, step.privilege) then
                execute format('grant %s on %s to %s', step.privilege, step.name, step.role);
                if step.privilege = 'insert' then -- for RETURNING
                    execute format('grant select (id, created_at) on settle_outbox to %s', step.role);
                end if;
            end if;
        end loop;
    end loop;
    for step in select relay::regrole as role from unnest(relays) as relay
        where has_table_privilege(relay, 'settle_outbox', 'delete')
            and not (has_table_privilege(relay, 'settle_fleet', 'insert') and has_table_privilege(relay, 'settle_needs', 'insert'))
    loop
        execute format('grant select, insert, update on settle_fleet to %s', step.role);
        execute format('grant select, insert, update, delete on settle_needs to %s', step.role);
    end loop;
    if losers <> '{}' then
        raise notice 'Settle took rights to its objects from %; a role that writes to settle_outbox and cannot log in needs GRANT INSERT', array_to_string(losers, ', ');
    end if;
end;
