-- Only tables that hold rows are published, each with an identity. A published parent would
-- pass that on to a new partition, and without an identity the app's UPDATE and DELETE would fail there.
declare
    publication text := {publication};
    wanted oid[] := array(with recursive tree (id) as (
        select name::regclass::oid from unnest(array[{wanted}]::text[]) as name union select inhrelid from pg_inherits join tree on inhparent = id
    ) select id from tree);
    kept oid[] := array(with recursive tree (id) as (
        select to_regclass(name)::oid from unnest(array[{kept}]::text[]) as name union select inhrelid from pg_inherits join tree on inhparent = id
    ) select id from tree where id is not null);
    has_generated boolean := current_setting('server_version_num')::int >= 180000;
    ours oid := (select oid from pg_publication where pubname = publication);
    identities jsonb := coalesce(obj_description(ours, 'pg_publication'), '{}'); -- that the tables had before
    earlier text;
    leaf record;
begin
    if ours is null and wanted <> '{}' then
        execute format('create publication %I', publication);
        ours := (select oid from pg_publication where pubname = publication);
    elsif exists (select from pg_publication where oid = ours and not (pubinsert and pubupdate and pubdelete and pubtruncate)) then
        execute format('alter publication %I set (publish = ''insert, update, delete, truncate'')', publication);
    end if;
    -- Also after an upgrade to PostgreSQL 18, which is the first to have this.
    if wanted <> '{}' and exists (select from pg_publication p where oid = ours and to_jsonb(p) ->> 'pubgencols' <> 's') then
        execute format('alter publication %I set (publish_generated_columns = stored)', publication);
    end if;

    for leaf in
        select c.oid, c.oid::regclass as name, format('%I.%I', nspname, relname) as full_name, relreplident,
            relkind = 'r' and relpersistence = 'p' as is_logged, r.oid is not null as is_published,
            coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is not null as is_filtered,
            array(select attgenerated::text from pg_attribute where attrelid = c.oid and attgenerated <> '' and not attisdropped) as generated,
            array(select pubname from pg_publication_tables t where pubname <> publication and (schemaname, tablename) in (
                select s.nspname, a.relname from pg_class a join pg_namespace s on s.oid = a.relnamespace
                where a.oid = c.oid or a.oid in (select pg_partition_ancestors(c.oid)))) as others
        from pg_class c join pg_namespace n on n.oid = relnamespace left join pg_publication_rel r on prpubid = ours and prrelid = c.oid
        where relkind <> 'p' and (c.oid = any (wanted) or r.oid is not null and c.oid <> all (kept))
    loop
        if leaf.is_filtered or leaf.oid <> all (wanted) then
            execute format('alter publication %I drop table only %s', publication, leaf.name);
        end if;
        if leaf.oid <> all (wanted) then
            -- Another publication may have come to need the identity.
            -- A table keeps its OID when it is renamed, and its name when it is restored.
            earlier := coalesce(identities ->> leaf.full_name, identities ->> leaf.oid::text);
            if earlier is not null and leaf.relreplident = 'f' and leaf.others = '{}' then
                begin
                    execute format('alter table %s replica identity %s', leaf.name, case earlier
                        when '' then 'default' when ' ' then 'nothing' else format('using index %I', earlier) end);
                exception when undefined_object then
                    null;
                end;
            end if;
            identities := identities - leaf.full_name - leaf.oid::text;
            continue;
        end if;

        if not leaf.is_logged then
            raise '% is unlogged or foreign, so the log lacks its changes; use changes: triggers', leaf.name;
        end if;
        -- A publication must have all columns of a table's identity, or PostgreSQL refuses UPDATE and DELETE.
        if has_generated and ('v' = any (leaf.generated) or leaf.generated <> '{}' and exists (
            select from pg_publication p where pubname = any (leaf.others || publication::name) and to_jsonb(p) ->> 'pubgencols' <> 's'))
        then
            raise '% has a generated column that cannot be published, so its writes would fail; use changes: triggers', leaf.name;
        end if;
        if leaf.relreplident <> 'f' then
            if exists (select from pg_publication_rel r where to_jsonb(r) ->> 'prattrs' is not null
                and (prrelid = leaf.oid or prrelid in (select pg_partition_ancestors(leaf.oid))))
            then
                raise 'another publication lists the columns of %, so its writes would fail under REPLICA IDENTITY FULL; use changes: triggers', leaf.name;
            end if;
            earlier := case leaf.relreplident when 'n' then ' ' else
                coalesce((select relname from pg_index join pg_class on oid = indexrelid where indrelid = leaf.oid and indisreplident), '') end;
            identities := identities || jsonb_build_object(leaf.full_name, earlier, leaf.oid::text, earlier);
            execute format('alter table %s replica identity full', leaf.name);
        end if;
        if leaf.is_filtered or not leaf.is_published then
            -- A transaction that has written before the table is published must end first.
            execute format('lock table only %s in share mode', leaf.name);
            execute format('alter publication %I add table only %s', publication, leaf.name);
        end if;
    end loop;

    if ours is not null and wanted || kept = '{}' then
        execute format('drop publication %I', publication);
    elsif ours is not null and identities::text is distinct from obj_description(ours, 'pg_publication') then
        execute format('comment on publication %I is %L', publication, identities);
    end if;
end;
