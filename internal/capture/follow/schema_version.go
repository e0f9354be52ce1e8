package follow

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/database"
)

// A query's meaning can change with no write. Rather than list the properties that bear on it, this file hashes the
// versions (xmin) of the catalogue's rows. So a property that nobody thought of counts too, and so does a change that was undone.

// sessionSettings is SQL for one text of the settings that shape results. It has a session's
// own defaults, which stay when a transaction sets others.
const sessionSettings = `select string_agg(name || '=' || reset_val, ' ' order by name) from pg_settings where name in (
	'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
	'default_text_search_config', 'search_path')`

// ambience is SQL for one text of what any query may use with no trace in its tree. It seldom changes.
const ambience = `concat_ws(' ', current_setting('server_version_num'), ` + database.SessionDefaultsSQL + `,
	(select count(*) || ':' || sum(xmin::text::bigint) from (
		select xmin from pg_ts_config union all select xmin from pg_ts_config_map union all select xmin from pg_ts_dict) as text_search))`

// surroundings is SQL for one text of what may change how any query is analysed, and is no object that it names.
// The OIDs below 16384 are PostgreSQL's own.
const surroundings = `concat_ws(' ', ` + ambience + `, (` + sessionSettings + `),
	(select string_agg(concat(oid, rolsuper, rolbypassrls, rolinherit), ' ' order by oid) from pg_roles where rolsuper or rolbypassrls or not rolinherit),
	(select count(*) || ':' || sum(xmin::text::bigint) from (
		select xmin from pg_auth_members
		union all select xmin from pg_namespace where nspname !~ '^pg_'
		union all select xmin from pg_operator where oid >= 16384
		union all select xmin from pg_opclass where oid >= 16384
		union all select xmin from pg_cast where oid >= 16384
		union all select xmin from pg_collation where oid >= 16384) as written))`

// SchemaVersionSQL is one text that changes with each migration and each TRUNCATE, and with all else that a query's meaning rests on.
const SchemaVersionSQL = `(with tables as (select oid, xmin, relkind, relispartition from pg_class where oid >= 16384 and relpersistence <> 't')
	select concat_ws(' ', count(*), sum(xmin::text::bigint), md5(` + surroundings + `)) from (
		select xmin from tables
		union all select xmin from pg_attribute where attnum > 0
			and attrelid = any (array(select oid from tables where relkind in ('r', 'p', 'v', 'c') and not relispartition))
		union all select xmin from pg_type where oid >= 16384 and typnamespace in (select oid from pg_namespace where nspname !~ '^pg_')
		union all select xmin from pg_inherits
		union all select xmin from pg_trigger where not tgisinternal
		union all select xmin from pg_rewrite where oid >= 16384
		union all select xmin from pg_proc where oid >= 16384
		union all select xmin from pg_description where objoid >= 16384
		union all select xmin from pg_publication
		union all select xmin from pg_publication_rel
		union all select xmin from pg_policy
		union all select xmin from pg_enum
	) as written)`

// objects are what a query uses.
type objects struct {
	// As arrays for SQL:
	relations, functions string
	named                string // every OID of the app's that is in one of its trees
	columns              string // that it reads, each as its table's OID, a dot and its number

	role     oid
	readings []string // SQL for texts that it reads, and that no row holds: a setting, or the date
}

func arrayOf[T any](byID map[oid]T) string {
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	return "{" + strings.Join(ids, ",") + "}"
}

// mayBeOID also matches some numbers that are none. They name no row, or one too many.
var mayBeOID = regexp.MustCompile(`\b\d{5,10}\b`)

func (a *analysis) objects() objects {
	named := map[oid]bool{}
	for _, digits := range mayBeOID.FindAllString(strings.Join(append(a.definitions, a.statement), " "), -1) {
		if id, err := strconv.ParseUint(digits, 10, 32); err == nil && id >= firstUserOID {
			named[oid(id)] = true
		}
	}
	var columns []string
	for _, s := range a.scans {
		for _, column := range s.relation.columns {
			if s.reads[column] || s.readsWholeRow {
				columns = append(columns, fmt.Sprintf("%d.%d", s.relation.id, column.number))
			}
		}
	}
	return objects{
		relations: arrayOf(a.relations), functions: arrayOf(a.functions), named: arrayOf(named), columns: "{" + strings.Join(columns, ",") + "}",
		role: a.role, readings: slices.Compact(slices.Sorted(slices.Values(a.readings))),
	}
}

// versions is SQL for the rows that a result depends on. It leaves out what cannot alter one, such as a grant on a table, a
// column that is not read, or Settle's own triggers. A table's row type is written when that is renamed or gets another owner.
const versions = `with recursive
	relations as (
		select oid, xmin, reltype, relkind, relowner, relrowsecurity or exists (select from pg_policy where polrelid = c.oid) as is_secured
		from pg_class c where oid = any ($1::text::oid[])
	), types (id) as (
		select oid from pg_type where oid = any ($3::text::oid[])
		union select part from types join pg_type t on t.oid = id, lateral (
			select typelem union all select typbasetype
			union all select atttypid from pg_attribute where attrelid = typrelid and attnum > 0
			union all select rngsubtype from pg_range where t.oid in (rngtypid, rngmultitypid)
		) as parts (part) where part >= 16384
	), roles (id) as (
		select $5::int8::oid union select relowner from relations where relkind = 'v'
		union select roleid from pg_auth_members join roles on member = id
	), versions (version) as (
		select oid || ':' || xmin from relations where relkind = 'v' or is_secured
		union all select oid || ':' || xmin from pg_type where oid = any (array(select id from types union select reltype from relations))
		union all select attrelid || '.' || attnum || ':' || xmin from pg_attribute
			where attrelid = any ($1::text::oid[]) and attrelid || '.' || attnum = any ($4::text::text[])
		union all select attrelid || '.' || attnum || ':' || xmin from pg_attribute where attnum > 0 and attrelid = any (array(
			select oid from relations where relkind = 'v' union select typrelid from pg_type where oid = any (array(select id from types))))
		union all select oid || ':' || xmin from pg_enum where enumtypid = any (array(select id from types))
		union all select oid || ':' || xmin from pg_cast where oid >= 16384 and castsource = any (array(select id from types))
		union all select oid || ':' || xmin from pg_rewrite where ev_class = any ($1::text::oid[])
		union all select oid || ':' || xmin from pg_policy where polrelid = any ($1::text::oid[])
		union all select oid || ':' || xmin from pg_proc where oid = any ($2::text::oid[] || $3::text::oid[])
		union all select oid || ':' || xmin from pg_operator where oid = any ($3::text::oid[])
		union all select oid || ':' || xmin from pg_collation where oid = any ($3::text::oid[])
		union all select roleid || ':' || xmin from pg_auth_members
			where member in (select id from roles) and exists (select from relations where is_secured)
	) `

// namesakes is SQL for more rows, after versions: those that may change how the query is analysed. One can come first on the search path.
const namesakes = `
	select oid || ':' || xmin from pg_class
		where relname = any (array(select relname from pg_class where oid = any ($1::text::oid[]))) and relpersistence <> 't'
	union all select attrelid || ':' || xmin from pg_attribute where attrelid = any ($1::text::oid[])
	union all select oid || ':' || xmin from pg_proc where proname = any (array(select proname from pg_proc where oid = any ($2::text::oid[])))
	union all select oid || ':' || xmin from pg_type where typname = any (array(select typname from pg_type where oid = any ($3::text::oid[])))`

// hash takes SQL for rows and for texts.
func (c *catalog) hash(o objects, rows string, texts ...string) (sum string) {
	parts := slices.Concat([]string{"string_agg(version, ' ' order by version)"}, texts, o.readings)
	c.row(fmt.Sprintf("%s select md5(array[%s]::text) from (%s) as chosen (version)", versions, strings.Join(parts, ", "), rows),
		[]any{o.relations, o.functions, o.named, o.columns, o.role}, &sum)
	return sum
}

// meaning changes whenever a result may have, with no row written.
func (c *catalog) meaning(o objects) string { return c.hash(o, "table versions", ambience) }

// schemaVersion changes whenever the meaning or the rules may have.
func (c *catalog) schemaVersion(o objects) string {
	return c.hash(o, "table versions union all "+namesakes, surroundings)
}

// basis has what is no row's version: the session's settings, and which policies hold for its role.
func (c *catalog) basis(scans []*scan) string {
	var settings string
	c.row(sessionSettings, nil, &settings)
	parts := append(slices.Clone(c.definitions), settings)
	for _, s := range scans {
		parts = append(parts, fmt.Sprint(s.relation.id))
		for _, column := range s.relation.columns {
			if s.reads[column] || s.readsWholeRow {
				parts = append(parts, fmt.Sprint(s.relation.id, column.number, column.name, column.typeID, column.modifier, column.baseType.labels))
			}
		}
	}
	slices.Sort(parts)
	return fmt.Sprintf("%x", sha256.Sum256([]byte(strings.Join(slices.Compact(parts), "\n"))))[:16]
}
