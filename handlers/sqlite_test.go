package handlers_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
)

func TestAKeyThatIsANumberEqualsWhatSQLiteHasComputed(t *testing.T) {
	db := testenv.SQLite(t)
	db.MustExec(`create table sales (day integer, code text, loose, cents integer, year as (day / 10000));
		insert into sales values (20260301, '007', 7, 1), (20260302, '7', '7', 10), (9990101, '2026', '007', 100);
		create view yearly as select day / 10000 as y, substr(day, 1, 4) as t, cents from sales`)
	const sum = "select total(cents) from "
	for _, c := range []struct{ query, key, want string }{
		{sum + "sales where day / 10000 = $1", "2026", "11"},
		{sum + "sales where ? = day / 10000", "2026", "11"},
		{sum + "sales where not day / 10000 = $1", "2026", "100"},
		{sum + "sales where day / 10000 is not ($1)", "2026", "100"},
		{sum + "sales where day / 10000 >= $1", "1000", "11"},
		{sum + "sales where day / 10000 between $1 and 3000", "1000", "11"},
		{sum + "sales where $1 between day / 10000 and 3000", "1000", "100"},
		{sum + "sales where day / 10000 in (1, $1)", "2026", "11"},
		{sum + "sales where $1 in (select day / 10000 from sales)", "999", "111"},
		{sum + "sales where (day / 10000, 1) = ($1, 1)", "2026", "11"},
		{sum + "sales where case day / 10000 when $1 then 1 end", "2026", "11"},
		{sum + "sales where cents / 4.0 = $1", "2.5", "10"},
		{sum + "sales where year = $1", "2026", "11"},
		{sum + "sales where loose = $1", "7", "11"},
		{sum + "yearly where y = $1", "2026", "11"},
		{sum + "(select day / 10000 day, cents from sales) where day = $1", "2026", "11"},
		{"with s (day, cents) as (select day / 10000, cents from sales) " + sum + "s where s.day = $1", "2026", "11"},
		{sum + "sales group by day / 10000 having count(*) > $1", "1", "11"},
		{sum + "sales group by day / 10000 having sum(day / 10000 = $1) + 2024 = $1", "2026", "11"},

		{sum + "sales where code = $1", "007", "1"},
		{sum + "sales where code = $1", "7", "10"},
		{sum + "sales where lower(code) = $1", "007", "1"},
		{sum + "sales where cast(code as text) = $1", "007", "1"},
		{sum + "sales where code || '' < $1", "3", "101"},
		{sum + "yearly where t = $1", "2026", "11"},
		{sum + "sales where cents - 1 = $1", "no 0", "0"},
		{"select json_array($1) where 1 + 1 = $1", "2", `["2"]`},
	} {
		result, err := query(t, db, handlers.Query{Text: c.query, Args: []string{"{key}"}, Result: handlers.Value}, handlers.Request{Key: c.key})
		require.NoError(t, err, c.query)
		require.Equal(t, c.want, string(result.Data), "%s, for %s", c.query, c.key)
	}

	for _, from := range []string{"yearly where y in (select value from json_each($1))", "json_each($1) k join yearly on y = k.value"} {
		h, err := handlers.SQL(db.DB.DB, handlers.Query{
			Text: "select sum(cents), y from " + from + " group by y", Args: []string{"{keys}"}, Result: handlers.Value,
			Batch: handlers.SQLBatch{Size: 9, Key: "y", AsJSON: true},
		})
		require.NoError(t, err)
		got, err := runBatch(t, h, 0, "2026", "999")
		require.NoError(t, err)
		require.Equal(t, map[string]string{"2026": "11", "999": "100"}, got, from)
	}
}

func TestWhatOnlyLooksLikeAComparisonWithAnArgumentIsLeftAlone(t *testing.T) {
	db := testenv.SQLite(t)
	db.MustExec(`create table m (id integer, value integer, last); insert into m values (1, 20, 0);
		create virtual table docs using fts5 (body); insert into docs values ('in 2026')`)
	for _, c := range []struct{ query, key, want string }{
		{"select id from m where id in (select value from json_each($1)) and value >= '10'", "[1]", `[{"id":1}]`},
		{"select body from docs where docs = $1", "2026", `[{"body":"in 2026"}]`},
		{"update m set value = 20, last = $1 where id + 0 = $1 returning last", "1", `[{"last":"1"}]`},
		{"select sum(id) over (order by id rows between $1 preceding and current row) n from m", "2", `[{"n":1}]`},
		{"select count(*) = $1, count(*) < $1 few from m", "1", `[{"count(*) = $1":1,"few":0}]`},
		{"select count(*) > ? from m limit 1", "0", `[{"count(*) > ?":1}]`},
	} {
		require.Equal(t, c.want, string(mustQuery(t, db, handlers.Query{Text: c.query, Args: []string{c.key}}).Data), c.query)
	}
}

func TestSQLiteStillUsesItsIndexesForANumber(t *testing.T) {
	db := testenv.SQLite(t)
	db.MustExec("create table sales (shop integer, day integer); create index a on sales (shop, day); create index b on sales (day / 10000)")
	for _, condition := range []string{"shop = $1 order by day limit 3", "day / 10000 = $1"} {
		plan := mustQuery(t, db, handlers.Query{Text: "explain query plan select day from sales where " + condition, Args: []string{"7"}})
		require.Contains(t, string(plan.Data), "SEARCH sales USING", condition)
		require.Equal(t, 1, strings.Count(string(plan.Data), "detail"), "%s", plan.Data)
	}
}
