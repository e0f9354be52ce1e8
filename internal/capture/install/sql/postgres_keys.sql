-- An older table's key is its id alone, with which the rows of a restored dump collide.
declare
    narrow record;
begin
    for narrow in select conrelid::regclass as name, conname from pg_constraint
        where conrelid in (to_regclass('settle_outbox'), to_regclass('settle_lookups')) and contype = 'p' and cardinality(conkey) = 1
    loop
        execute format('alter table %s drop constraint %I, add primary key (id, created_at)', narrow.name, narrow.conname);
    end loop;
end;
