-- The roles in which sessions start, each with whether it sees all rows anyway, as a backup's does.
select oid as id, rolbypassrls or not exists (select from pg_class where relrowsecurity) as reads_all from pg_roles
where rolcanlogin or exists (select from pg_db_role_setting where 'role=' || rolname = any (setconfig))
