package trigger

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// pg_trigger.tgtype has a bit for each of these.
const forEachRow, onInsert, onDelete, onUpdate, onTruncate = 1, 4, 8, 16, 32

// A postgresTrigger is one of those that a table may get.
type postgresTrigger struct {
	name       string
	kind       int
	definition string // with %s for the table
	needed     string // a condition on a row of family
}

// A statement trigger fires only on the table that the statement names. So a table that has a
// parent or children keeps a row trigger, which a new partition also inherits.
var postgresTriggers = []postgresTrigger{
	{"rows", forEachRow | onInsert | onDelete | onUpdate, "after insert or update or delete on %s for each row", "not is_alone"},
	{"insert", onInsert, "after insert on %s referencing new table as new_rows for each statement", "is_alone"},
	{"update", onUpdate, "after update on %s referencing old table as old_rows new table as new_rows for each statement", "is_alone"},
	{"delete", onDelete, "after delete on %s referencing old table as old_rows for each statement", "is_alone"},
	{"truncate", onTruncate, "after truncate on %s for each statement", "true"},
}

// family returns a query for a table and its descendants, with each trigger that one of them needs.
func family(table string) string {
	var kinds []string
	for _, trigger := range postgresTriggers {
		kinds = append(kinds, fmt.Sprintf("('%s', %d, '%s', %s)", trigger.name, trigger.kind, trigger.definition, trigger.needed))
	}
	return fmt.Sprintf(`with recursive tree (id, depth) as (
            select to_regclass(%s)::oid, 0 union select inhrelid, depth + 1 from pg_inherits join tree on inhparent = id
        ), family as (
            select id, depth, relkind, relfilenode, relispartition,
                relkind <> 'p' and not exists (select from pg_inherits where id in (inhrelid, inhparent)) as is_alone
            from tree join pg_class on oid = id
        )
        select family.*, name, kind, definition from family, lateral (values
            %s
        ) as kinds (name, kind, definition, is_needed) where is_needed`, table, strings.Join(kinds, ",\n            "))
}

// PostgresInstall makes one statement of blocks, which so take effect whole or not at all,
// even in a psql that goes on after an error.
//
// It waits for a lock only briefly, and then lets go of all that it has and starts again.
// So the app's writes do not queue behind it, and are not chosen to end a deadlock with it.
func PostgresInstall(blocks ...string) string {
	return "do " + sqltext.Code("install", `
declare
    callers_timeout text := current_setting('lock_timeout');
    callers_check text := current_setting('check_function_bodies');
    give_up_at timestamptz := clock_timestamp() + interval '5 minutes';
begin
perform set_config('lock_timeout', greatest(setting::int / 4, 1)::text, true) from pg_settings where name = 'deadlock_timeout';
-- A lookup that its owner may not run is reported when it fails, and must not keep the triggers out.
set local check_function_bodies = off;
loop
begin

`+strings.Join(blocks, "\n")+`
exit;
exception when lock_not_available then
    if clock_timestamp() > give_up_at then
        raise 'Settle changed nothing, since a long transaction holds one of the tables; run this again when it has ended';
    end if;
    perform pg_sleep(0.5);
end;
end loop;
perform set_config('lock_timeout', callers_timeout, true), set_config('check_function_bodies', callers_check, true);
end
`) + ";\n"
}

// hasStyles is SQL that says whether a row of pg_proc has all of database.KeyStyles.
var hasStyles = "coalesce(lower(proconfig::text)::text[] @> '{" + strings.ToLower(database.Assignments(database.KeyStyles, "%s=%s", ",")) + "}', false)"

// PostgresBlock returns the PL/pgSQL that installs a table's triggers. If it finds them as
// earlier had them, it invalidates only the aggregates whose rules are new. Earlier may be nil.
func PostgresBlock(t, earlier *Table) string {
	earlierSum, added := "", t.Aggregates()
	if earlier != nil {
		isCovered := func(rule Rule) bool {
			return slices.ContainsFunc(earlier.Rules, func(other Rule) bool { return other.covers(rule) })
		}
		earlierSum, added = sumOf(earlier.body()), (&Table{Rules: slices.DeleteFunc(slices.Clone(t.Rules), isCovered)}).Aggregates()
	}
	body, columns := t.body(), each(t.columns(), func(column string) string { return sqltext.Name(column) })
	// A descendant may be watched for its own sake too.
	suffix := fmt.Sprintf("case when wanted.depth > 0 then '_%s' else '' end", t.hash())
	prefix := "settle_outbox_"
	if t.IsFollowed {
		prefix, suffix = "settle_follow_", "'_"+t.hash()+"'"
	}
	return strings.NewReplacer(
		"{columns}", strings.Join(append([]string{"1"}, columns...), ", "), "{table}", t.String(), "{family}", family(sqltext.Text(t.String())),
		"{function}", t.function(), "{body}", sqltext.Code("body", body), "{sum}", sumOf(body),
		"{earlier sum}", earlierSum, "{added}", lines(8, append(postgres.insertAll(added, reasonInstalled, ""), "null;")...),
		"{settings}", strings.ReplaceAll(database.FunctionSettings(), "\n", "\n    "), "{has styles}", hasStyles,
		"{names}", strings.Join(each(t.columns(), sqltext.Text), ", "), "{table name}", sqltext.Text(t.String()), "{is virtual}", virtualColumn,
		"{prefix}", prefix, "{suffix}", suffix, "{all}", lines(8, postgres.insertAll(t.Aggregates(), reasonInstalled, "")...),
	).Replace(`declare
    found_sum text := (select encode(sha256(convert_to(prosrc, 'UTF8')), 'hex') from pg_proc where oid = to_regproc('{function}')
        and {has styles});
    is_changed boolean := found_sum is distinct from '{sum}';
    has_missed boolean := is_changed and found_sum is distinct from '{earlier sum}';
    kept oid[] := '{}';
    wanted record;
    installed record;
    trigger_name text;
begin
    -- A misspelt column fails here.
    perform {columns} from {table} limit 0;
    for wanted in select attname from pg_attribute
        where attrelid = to_regclass({table name}) and attgenerated = 'v' and attname = any (array[{names}]::name[])
    loop
        raise '"%" of % {is virtual}', wanted.attname, {table name};
    end loop;

    -- A transaction that has fired the old function must end first, or nothing would cover its changes.
    if is_changed and to_regproc('{function}') is not null then
        lock table {table} in share row exclusive mode;
    end if;

    -- It runs as its owner, so the app's roles need no right to the outbox,
    -- and with fixed settings, so a row has the same key in every connection.
    create or replace function {function}() returns trigger language plpgsql security definer
    {settings}
    as {body};
    execute format('alter function {function}() set search_path = %s, pg_temp',
        (select relnamespace::regnamespace from pg_class where oid = 'settle_outbox'::regclass));
    revoke all on function {function}() from public;

    for wanted in {family} and relkind <> 'f' order by depth
    loop
        select oid, tgname, tgenabled into installed from pg_trigger
        where tgrelid = wanted.id and tgfoid = '{function}'::regproc and tgtype = wanted.kind;
        trigger_name := coalesce(installed.tgname, '{prefix}' || wanted.name || {suffix});
        if installed.oid is null or installed.tgenabled in ('D', 'R') then
            has_missed := true;
        end if;
        if installed.oid is null then
            execute format('create or replace trigger %I %s execute function {function}()', trigger_name, format(wanted.definition, wanted.id::regclass));
        end if;
        -- Also under session_replication_role = replica, as in a bulk load. Only the table's owner may say so.
        if installed.tgenabled is distinct from 'A' and (select pg_has_role(relowner, 'usage') from pg_class where oid = wanted.id) then
            execute format('alter table %s enable always trigger %I', wanted.id::regclass, trigger_name);
        end if;
        -- A new partition gets a copy of the trigger, and whoever makes it needs this right.
        if wanted.relkind = 'p' then
            execute format('grant execute on function {function}() to %s', (select relowner::regrole from pg_class where oid = wanted.id));
        end if;
        kept := kept || (select oid from pg_trigger where tgrelid = wanted.id and tgname = trigger_name);
    end loop;
    for installed in select tgname, tgrelid from pg_trigger where tgfoid = '{function}'::regproc and tgparentid = 0 and oid <> all (kept) loop
        execute format('drop trigger %I on %s', installed.tgname, installed.tgrelid::regclass);
    end loop;

    -- Under other triggers, or none, changes may have been missed. These rows show once the new ones are in place.
    if has_missed then
{all}    elsif is_changed then
{added}    end if;
end;
`)
}

func sumOf(body string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(body))) }

// DropOthers returns the PL/pgSQL that drops the triggers of all tables but these.
func DropOthers(tables []*Table) string {
	var kept []string
	for _, t := range tables {
		kept = append(kept, t.function())
	}
	return DropFunctions("^settle_(outbox|follow)_.*_[0-9a-f]{8}$", kept)
}

// DropFunctions returns the PL/pgSQL that drops those beside the outbox whose name matches a pattern, with their triggers.
func DropFunctions(pattern string, kept []string) string {
	return fmt.Sprintf(`declare
    unused regprocedure;
begin
    for unused in select oid from pg_proc where prosecdef and proname ~ '%s' and proname <> all ('{%s}')
        and pronamespace = (select relnamespace from pg_class where oid = to_regclass('settle_outbox'))
    loop
        execute format('drop function %%s cascade', unused);
    end loop;
end;
`, pattern, strings.Join(kept, ","))
}
