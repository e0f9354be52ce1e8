package follow_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/testenv"
)

const schema = `
	create table c (id int primary key, name text, rep bigint, ratio float8);
	create table i (id int primary key, c int, day date, total numeric, note text);
	create table l (id int primary key, i int, qty int);
	create index on i (c);
	create view big as select id, c, total, note from i where total > 9;
	create materialized view frozen as select * from c;
	create function total_of(customer int) returns numeric language sql stable as 'select sum(total) from i where c = total_of.customer;';
	create function lines_of(int) returns table (id int, qty int) language sql stable begin atomic select id, qty from l where i = $1; end;
	create function hidden() returns int language plpgsql immutable as 'begin return (select count(*) from c); end';
	create function loops(n int) returns int language sql as 'select loops(n)';`

func describe(d *follow.Derivation) string {
	var lines []string
	for _, rule := range d.Rules {
		columns := strings.Join(rule.Columns, " ")
		if rule.AnyUpdate {
			columns = "*"
		}
		lines = append(lines, fmt.Sprintf("%s(%s): %s", rule.Table, columns, rule.Describe()))
	}
	return strings.Join(lines, "; ")
}

func TestEachScanGetsTheNarrowestRuleThatIsSure(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema)
	const untied = "all keys: no equality on a plain column ties it to the key"
	for query, want := range map[string]string{
		"select total from i where c = $1; -- mine":                                                      "i(c total): the key is c",
		"select to_json(i) from i where c = $1":                                                          "i(*): the key is c",
		"select total from big where c = $1":                                                             "i(c total): if total > numeric(9), the key is c",
		"select total from i where c::text = $1":                                                         "i(c total): the key is c",
		"select name from c where id = $1 or rep = $1":                                                   "c(id name rep): the key is id; c(id name rep): the key is rep",
		"select name from c where id = $1 or name = ''":                                                  "c(id name): the key is id; c(id name): if name = '', all keys: a branch of an OR or a UNION does not lead to the key",
		"select name from c where ratio = $1":                                                            "c(name ratio): all keys; of those, the stored keys for which ratio = $1",
		"select name from c where name = $1::int::text":                                                  "c(name): all keys; of those, the stored keys for which name = $1",
		"select qty from i join l on l.i = i.id where c = $1":                                            "i(c id): the key is c; l(i qty): looked up through i",
		"select total from c left join i on i.c = c.id where c.id = $1":                                  "c(id): the key is id; i(c total): the key is c",
		"select total from c left join i on i.c = c.id and i.id = $1":                                    "c(id): " + untied + "; i(c id total): the key is id",
		"select name from c left join i on i.c = c.id where i.id = $1 and i.id is not null":              "i(c id): if id is not null, the key is id; c(id name): looked up through i (where id is not null)",
		"select name from c left join i on i.c = c.id where i.id = $1 limit 1":                           "c(id name): " + untied + "; i(c id): the key is id",
		"select qty from i full join l on l.i = i.id and i.c = $1":                                       "i(c id): " + untied + "; l(i qty): " + untied,
		"select name from c where exists (select * from i where c = c.id and i.id = $1)":                 "i(c id): the key is id; c(id name): looked up through i",
		"select name from c where not exists (select from i where c = c.id and i.id = $1)":               "c(id name): " + untied + "; i(c id): the key is id",
		"select name from c where exists (select max(id) from i where c = c.id and id = $1)":             "c(id name): " + untied + "; i(c id): the key is id",
		"select name from c where rep = $1 and id in (select c from i)":                                  "c(id name rep): the key is rep; i(c): looked up through c",
		"select name from c where rep = $1 and id not in (select c from i)":                              "c(id name rep): the key is rep; i(c): " + untied,
		"with s as materialized (select c, sum(total) t from i group by 1) select t from s where c = $1": "i(c total): the key is c",
		"select r from (select c, rank() over (partition by c order by total) r from i) s where c = $1":  "i(c total): the key is c",
		"select r from (select c, rank() over (order by total) r from i) s where c = $1":                 "i(c total): all keys: no condition reaches it past a window that is not partitioned by that column",
		"select c from (select c from i order by id limit 3) s where c = $1":                             "i(c id): all keys: no condition reaches it past a LIMIT or OFFSET",
		"select 1 from (select id from c union all select c from i) s where id = $1":                     "c(id): the key is id; i(c): the key is c",
		"select total_of($1)":                                "i(c total): the key is c",
		"select x.qty from i, lines_of(i.id) x where c = $1": "i(c id): the key is c; l(i qty): looked up through i",
		"with recursive t as (select id from c where id = $1 union select c.id from c join t on rep = t.id) select * from t": "c(id): the key is id; c(id rep): all keys: no condition reaches it past a recursion",
	} {
		d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: query, Args: []string{"{key}"}})
		if assert.NoError(t, err, query) {
			assert.Equal(t, want, describe(d), query)
			assert.Empty(t, d.Refusals, query)
		}
	}
}

func TestConditionsOnOneRowNarrowItsRule(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema + `; create function twice(int) returns int language sql immutable as 'select $1 * 2'`)
	for query, want := range map[string]string{
		"select 1 from i where c = $1 and note = 'it''s' and day is not null":                                           "i(c day note): if note = 'it''s' and day is not null, the key is c",
		"select 1 from c where lower(name) = $1":                                                                        "c(name): the key is lower(name)",
		"select 1 from c where id = $1 or rep > 5":                                                                      "c(id rep): the key is id; c(id rep): if rep > 5, all keys: a branch of an OR or a UNION does not lead to the key",
		"select 1 from i where c = $1 and day < '18:00 today'":                                                          "i(c day): the key is c",
		"select 1 from i where c = $1 and day < $$today$$":                                                              "i(c day): the key is c",
		"select 1 from (select coalesce(id, 0) id from i where c = $1 group by rollup (id)) s join l on l.i = s.id":     "i(c id): the key is c; l(i): all keys: no equality on a plain column ties it to the key",
		"select 1 from i where day >= $1":                                                                               "i(day): all keys; of those, the stored keys for which day >= $1",
		"select 1 from l join i on i.id = l.i where c = $1 and note <> ''":                                              "i(c id note): if note <> '', the key is c; l(i): looked up through i (where note <> '')",
		"select 1 from c left join i on i.c = c.id where c.id = $1 and note is null":                                    "c(id): the key is id; i(c note): the key is c",
		"select 1 from c left join i on i.c = c.id where c.id = $1 and note > 'a'":                                      "c(id): the key is id; i(c note): if note > 'a', the key is c",
		"select 1 from c left join i on i.c = c.id and rep = 1 where c.id = $1":                                         "c(id rep): the key is id; i(c): the key is c",
		"select 1 from (select * from i where c = $1 limit 3) s where note = 'a'":                                       "i(c note): the key is c",
		"select 1 from (select distinct c, total from i) s where c = $1 and scale(total) = 1":                           "i(c total): the key is c",
		"select 1 from i where c = $1 and day > 'today' and day < current_date + 9 and twice(id) = 4 and random() < id": "i(c day id): the key is c",
	} {
		d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: query, Args: []string{"{key}"}})
		if assert.NoError(t, err, query) {
			assert.Equal(t, want, describe(d), query)
		}
	}
}

func TestAFilterDoesNotTellApartWhatALooseCollationHasMerged(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	if db.Int("select count(*) from pg_collation where collprovider = 'i'") == 0 {
		t.Skip("a PostgreSQL without ICU has no such collation")
	}
	db.MustExec("create collation loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false); create table tags (c int, name text collate loose)")
	d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: "select 1 from (select distinct c, name from tags) s where c = $1 and ascii(name) = 65", Args: []string{"{key}"}})
	require.NoError(t, err)
	require.Equal(t, "tags(c name): the key is c", describe(d))
}

func TestAFunctionsBodyIsNotNarrowedByAnotherCollationThanItsCalls(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	if db.Int("select count(*) from pg_collation where collprovider = 'i'") == 0 {
		t.Skip("a PostgreSQL without ICU has no such collation")
	}
	db.MustExec(`create collation loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
		create domain loose_text as text collate loose; create table hits (email text, kind text);
		create function hits_of(e text, k text) returns bigint language sql stable as 'select count(*) from hits where email = e and kind = k';
		create function views_of(e text) returns bigint language sql stable as $$ select hits_of(e, 'view') $$`)
	const untied = "hits(email kind): all keys: no equality on a plain column ties it to the key"
	for query, want := range map[string]string{
		"select hits_of($1, 'view')":               "hits(email kind): if kind = 'view', the key is email",
		`select hits_of($1, 'view' collate "C")`:   "hits(email kind): the key is email",
		"select hits_of($1, 'view' collate loose)": untied,
		"select views_of($1 collate loose)":        untied,
		"select views_of($1::loose_text)":          untied,
	} {
		d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: query, Args: []string{"{key}"}})
		require.NoError(t, err)
		assert.Equal(t, want, describe(d), query)
	}
}

func TestNoTriggerWorksOutWhatDependsOnTheSessionsZone(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("create table visits (site int, began timestamptz, ended timestamptz, local timestamp, zone text)")
	for condition, isFilter := range map[string]bool{
		"age(ended, began) > '1 mon'":                   false,
		"age(local, '2026-01-01') > '1 mon'":            true,
		"began at time zone 'IST' > local":              false,
		"local at time zone 'IST' > began":              false,
		"began at time zone zone > local":               false,
		"date_trunc('day', began, 'IST') > ended":       false,
		"began at time zone 'Asia/Kolkata' > local":     true,
		"began at time zone interval '5 hours' > local": true,
		"began at time zone 'utc' > local":              db.Int("select current_setting('server_version_num')::int") < 180000,
	} {
		d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: "select 1 from visits where site = $1 and " + condition, Args: []string{"{key}"}})
		require.NoError(t, err)
		assert.Equal(t, isFilter, d.Rules[0].Filter != "", condition)
	}
}

func TestAQueryIsReadUnderItsOwnParserSettings(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema)
	d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{
		Text: `select 1 from i where c = $1 and day = null and note = '\101'`, Args: []string{"{key}"},
		Settings: map[string]string{"Transform_Null_Equals": "on", "standard_conforming_strings": "off"},
	})
	require.NoError(t, err)
	require.Equal(t, "i(c day note): if day is null and note = 'A', the key is c", describe(d))
}

func TestARoundedArgumentIsNotTested(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema + "; create domain cents as numeric(10, 0)")
	d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: "select 1 from i where total <= $1::cents", Args: []string{"{key}.5"}})
	require.NoError(t, err)
	require.Nil(t, d.Rules[0].Test)
}

func TestAFilterHasTheQuerysOwnConstants(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("create type mood as enum ('calm', 'wild')")
	for kind, values := range map[string][]string{
		"int2": {"-32768", "7"}, "int4": {"-2147483648", "70000"}, "int8": {"-1", "9223372036854775807"}, "bool": {"t", "f"},
		"numeric": {"0", "-1.50", "0.00001", "12345678.90123", "1e20"}, "float8": {"-1.5e-300", "Infinity", "NaN"},
		"text": {"", `a\''b "r.x" $1`, "größe"}, "varchar": {"v"}, "bpchar": {"c"}, "mood": {"wild"}, "uuid": {"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
		"date": {"1969-07-20", "2026-03-01"}, "timestamp": {"1999-12-31 23:59:59.25"}, "timestamptz": {"2026-03-01 12:00+05:30"}, "interval": {"-1 mon 2 days -00:00:03.5"},
	} {
		for _, value := range values {
			db.MustExec(fmt.Sprintf("drop table if exists t; create table t as select '%s'::%s as x", value, kind))
			d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: fmt.Sprintf("select 1 from t where x = '%s'::%s", value, kind)})
			require.NoError(t, err)
			require.NotEmpty(t, d.Rules[0].Filter, "%s %s", kind, value)
			require.EqualValues(t, 1, db.Int("select count(*) from t where "+d.Rules[0].Filter.Of("t")), d.Rules[0].Filter)
		}
	}
}

func TestPartOfAKeyGivesAPrefixOrATag(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema)
	q := follow.Query{
		Text:       "select name, qty, (select count(*) from i where day = $2) from c join i on i.c = c.id join l on l.i = i.id where c.id = $1 and day = $2",
		KeyPattern: `(?P<who>\d+)/(?P<day>[\d-]+)`, Args: []string{"{who}", "{day}"},
	}
	d, err := follow.Derive(t.Context(), db.DB.DB, q)
	require.NoError(t, err)
	require.Equal(t, "c(id name): looked up through i; i(c day id): the key is {c}/{day}; i(day): the tag is settle:day={day}; l(i qty): looked up through i",
		strings.Join(slices.Sorted(strings.SplitSeq(describe(d), "; ")), "; "))
	tags, err := follow.Tags(q)
	require.NoError(t, err)
	require.Equal(t, "[settle:day={day}]", fmt.Sprint(tags))

	q.Text = "select name, $2::date from c where id = $1"
	d, err = follow.Derive(t.Context(), db.DB.DB, q)
	require.NoError(t, err)
	require.Equal(t, "c(id name): the prefix is {id}/", describe(d))
}

func TestWhatCannotBeFollowedIsRefusedByName(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema)
	for query, name := range map[string]string{
		"select hidden()": "hidden", "select loops(1)": "loops", "select * from frozen": "frozen", "select count(*) from pg_class": "pg_class",
		"select query_to_xml('table c', true, true, '')": "query_to_xml",
	} {
		d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: query})
		require.NoError(t, err, query)
		require.ErrorContains(t, d.Err(), name)
		d, err = follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: query, Accept: []string{name}})
		require.NoError(t, cmp.Or(err, d.Err()), query)
	}
	d, err := follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: "delete from l"})
	require.ErrorContains(t, cmp.Or(err, d.Err()), "only a SELECT")
	_, err = follow.Derive(t.Context(), db.DB.DB, follow.Query{Text: "select 1; drop table l"})
	require.Error(t, err)
	require.Zero(t, db.Int("select count(*) from l"))
}

func TestClockAndMissingIndexAreNamed(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec(schema)
	for clock, ages := range map[string]bool{"current_date": false, "current_timestamp": true, "now()": true, "'today'": true} {
		q := follow.Query{Text: "select total from l join i on i.id = l.i where l.id = $1 and day < " + clock, Args: []string{"{key}"}}
		d, err := follow.Derive(t.Context(), db.DB.DB, q)
		require.NoError(t, err)
		require.Equal(t, ages, d.Ages, clock)
		require.Equal(t, ages, strings.Contains(fmt.Sprint(d.Warnings), "refresh"), clock)
		require.Equal(t, []string{"create index on l (i)"}, d.MissingIndexes())
	}
}
