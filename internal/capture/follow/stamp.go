package follow

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// sessionSettings is SQL for one text of the settings that shape results. It has a session's
// own defaults, which stay when a transaction sets others.
const sessionSettings = `select string_agg(name || '=' || reset_val, ' ' order by name) from pg_settings where name in (
	'TimeZone', 'DateStyle', 'IntervalStyle', 'extra_float_digits', 'bytea_output', 'lc_monetary', 'lc_numeric', 'lc_time',
	'default_text_search_config', 'search_path')`

// Surroundings is SQL for one text of what bears on every query, and is no object that one names:
// the roles that row security spares, who is in which role, the schemas, and the session's settings.
const Surroundings = `concat_ws(' ',
	(select string_agg(concat(oid, rolsuper, rolbypassrls, rolinherit), ' ' order by oid) from pg_roles where rolsuper or rolbypassrls or not rolinherit),
	(select count(*) || ':' || sum(xmin::text::bigint) from pg_auth_members),
	(select count(*) || ':' || sum(xmin::text::bigint) from pg_namespace where nspname !~ '^pg_'),
	(` + sessionSettings + `))`

// objects are what a query uses, as arrays for SQL.
type objects struct{ relations, functions, types string }

func arrayOf[T any](byID map[oid]T) string {
	var ids []string
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	return "{" + strings.Join(ids, ",") + "}"
}

func (c *catalog) objects() objects {
	return objects{arrayOf(c.relations), arrayOf(c.functions), arrayOf(c.types)}
}

// stamp changes with the Surroundings, and whenever a catalogue row of the objects is written.
// Namesakes count too, since one can come first on the search path.
func (c *catalog) stamp(o objects) (stamp string) {
	c.row(`select md5(concat(string_agg(written, ' ' order by written), `+Surroundings+`)) from (
		select oid || ':' || xmin from pg_class
			where relname in (select relname from pg_class where oid = any ($1::text::oid[])) and relpersistence <> 't'
		union all select attrelid || ':' || xmin from pg_attribute where attrelid = any ($1::text::oid[])
		union all select oid || ':' || xmin from pg_rewrite where ev_class = any ($1::text::oid[])
		union all select oid || ':' || xmin from pg_policy where polrelid = any ($1::text::oid[])
		union all select oid || ':' || xmin from pg_proc where proname in (select proname from pg_proc where oid = any ($2::text::oid[]))
		union all select oid || ':' || xmin from pg_enum where enumtypid = any ($3::text::oid[])
	) as rows (written)`, []any{o.relations, o.functions, o.types}, &stamp)
	return stamp
}

// basis leaves out what cannot alter a result, such as a column that the query does not read.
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
