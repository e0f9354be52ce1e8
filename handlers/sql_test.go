package handlers_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// per holds what differs between the databases.
type per struct{ postgres, mysql, sqlite string }

func (p per) on(db *testenv.Database) string {
	return map[database.Dialect]string{database.Postgres: p.postgres, database.MySQL: p.mysql, database.SQLite: p.sqlite}[db.Dialect]
}

var placeholder = per{"$1", "?", "$1"}

func query(t *testing.T, db *testenv.Database, q handlers.Query, req handlers.Request) (handlers.Result, error) {
	t.Helper()
	h, err := handlers.SQL(db.DB.DB, q)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	result, err := h.Rebuild(ctx, req)
	require.NoError(t, ctx.Err())
	return result, err
}

func mustQuery(t *testing.T, db *testenv.Database, q handlers.Query) handlers.Result {
	t.Helper()
	result, err := query(t, db, q, handlers.Request{})
	require.NoError(t, err)
	return result
}

func createSamples(db *testenv.Database) {
	db.MustExec(`create table samples (id int, big bigint, price decimal(10,2), ratio double precision, ok boolean,
		name varchar(40), note text, doc json, day date, ` +
		per{"at timestamptz, raw bytea)", "at timestamp(6) null, raw blob)", "at timestamp, raw blob)"}.on(db))
	db.MustExec(`insert into samples values (1, 9007199254740993, 12.50, 0.1, true, 'Zoë "<b>" 日本', '{"not": "embedded"}',
		'{"a": [1, 9007199254740993], "b": null}', '2026-03-01', ` + per{
		`'2026-03-01 13:00:00.25+01:00', '\x00ff10')`,
		`from_unixtime(1772366400.25), x'00ff10')`,
		`'2026-03-01 13:00:00.25+01:00', x'00ff10')`,
	}.on(db))
	db.MustExec("insert into samples (id, big, price, ok, name) values (2, -1, 100, false, '')")
}

func TestSameQueryGivesSameJSONOnEveryDatabase(t *testing.T) {
	const want = `[{"id":1,"big":9007199254740993,"price":12.5,"ratio":0.1,"ok":true,"name":"Zoë \"<b>\" 日本",` +
		`"note":"{\"not\": \"embedded\"}","doc":{"a":[1,9007199254740993],"b":null},"day":"2026-03-01",` +
		`"at":"2026-03-01T12:00:00.25Z","raw":"AP8Q"},` +
		`{"id":2,"big":-1,"price":100,"ratio":null,"ok":false,"name":"","note":null,"doc":null,"day":null,"at":null,"raw":null}]`
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		createSamples(db)
		// MySQL has one protocol for a query with arguments, and another for one without.
		for _, q := range []handlers.Query{
			{Text: "select * from samples order by id"},
			{Text: "select * from samples where id > " + placeholder.on(db) + " order by id", Args: []string{"0"}},
		} {
			result := mustQuery(t, db, q)
			require.Equal(t, want, string(result.Data))
			require.Equal(t, "application/json", result.ContentType)
		}

		sums := mustQuery(t, db, handlers.Query{Result: handlers.Row,
			Text: "select count(*) as n, sum(big) as big, sum(price) as price, avg(id) as mean from samples"})
		require.Equal(t, `{"n":2,"big":9007199254740992,"price":112.5,"mean":1.5}`, string(sums.Data))
	})
}

func TestJSONColumnKeepsTheDatabasesOrder(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.MustExec("create table t (doc json)")
		db.MustExec(`insert into t values ('{"b": 1, "a": 2}')`)
		want := `{"b":1,"a":2}`
		if db.Dialect == database.MySQL && !db.IsMariaDB() {
			want = `{"a":2,"b":1}` // MySQL sorts the names as it stores them
		}
		require.Equal(t, `[{"doc":`+want+`}]`, string(mustQuery(t, db, handlers.Query{Text: "select doc from t"}).Data))
		require.Equal(t, want, string(mustQuery(t, db, handlers.Query{Text: "select doc from t", Result: handlers.Value}).Data))
	})
}

func TestNumbersBeyondFloat64StayExact(t *testing.T) {
	const wide = "-12345678901234567890.123456789012345678"
	pg := mustQuery(t, testenv.Postgres(t), handlers.Query{Result: handlers.Row, Text: "select " + wide +
		" as wide, 0.00 as zero, 0.1::real as single, 'NaN'::numeric as nan, '-Infinity'::float8 as low, 'infinity'::timestamp as never"})
	require.Equal(t, `{"wide":`+wide+`,"zero":0,"single":0.1,"nan":"NaN","low":"-Infinity","never":"infinity"}`, string(pg.Data))

	db := testenv.MySQL(t)
	db.MustExec("create table t (wide decimal(40,18), top bigint unsigned, padded decimal(8,2) zerofill, single float)")
	db.MustExec("insert into t values (" + wide + ", 18446744073709551615, 1.5, 0.1)")
	for _, q := range []handlers.Query{{Text: "select * from t"}, {Text: "select * from t where 1 = ?", Args: []string{"1"}}} {
		require.Equal(t, `[{"wide":`+wide+`,"top":18446744073709551615,"padded":1.5,"single":0.1}]`, string(mustQuery(t, db, q).Data))
	}
}

func TestValueIsTheColumnAsItIs(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		createSamples(db)
		for column, want := range map[string][2]string{
			"name":  {`Zoë "<b>" 日本`, "text/plain; charset=utf-8"},
			"at":    {"2026-03-01T12:00:00.25Z", "text/plain; charset=utf-8"},
			"raw":   {"\x00\xff\x10", "application/octet-stream"},
			"doc":   {`{"a":[1,9007199254740993],"b":null}`, "application/json"},
			"price": {"12.5", "application/json"},
			"null":  {"null", "application/json"},
		} {
			result := mustQuery(t, db, handlers.Query{Text: "select " + column + ", id from samples order by id", Result: handlers.Value})
			require.Equal(t, want, [2]string{string(result.Data), result.ContentType}, column)
		}
	})
}

func TestNoRowIsAbsentExceptForRows(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.MustExec("create table t (n int)")
		require.Equal(t, "[]", string(mustQuery(t, db, handlers.Query{Text: "select n from t"}).Data))
		for _, shape := range []handlers.Shape{handlers.Row, handlers.Value} {
			_, err := query(t, db, handlers.Query{Text: "select n from t", Result: shape}, handlers.Request{})
			require.ErrorIs(t, err, handlers.ErrAbsent)
		}
	})
}

func TestKeyReachesSQLOnlyAsAnArgument(t *testing.T) {
	const key = `7/'); drop table t; -- \ {key} $1 ?`
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.MustExec("create table t (contest int, name text)")
		result, err := query(t, db, handlers.Query{
			Text:   "insert into t values " + per{"($1, $2)", "(?, ?)", "($1, $2)"}.on(db),
			Args:   []string{"{contest}", "<{key}>"},
			Result: handlers.None,
		}, handlers.Request{Key: key, Groups: map[string]string{"contest": "7"}})
		require.NoError(t, err)
		require.Equal(t, handlers.Result{Changed: true}, result)
		stored := mustQuery(t, db, handlers.Query{Text: "select name from t where contest = 7", Result: handlers.Value})
		require.Equal(t, "<"+key+">", string(stored.Data))
	})
}

func TestNamedColumnIsEmbeddedAsJSON(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		text := "select " + per{"json_build_object", "json_object", "json_object"}.on(db) + "('n', 1) as doc, 'x' as word"
		require.Equal(t, `[{"doc":{"n":1},"word":"x"}]`, string(mustQuery(t, db, handlers.Query{Text: text, JSON: []string{"doc"}}).Data))
		for name, want := range map[string]string{"word": `"word" does not hold JSON`, "dog": `"dog", which the query does not return`} {
			_, err := query(t, db, handlers.Query{Text: text, JSON: []string{name}}, handlers.Request{})
			require.ErrorContains(t, err, want)
		}
	})
}

func TestTextTakenOutOfJSONStaysText(t *testing.T) {
	db := testenv.MySQL(t)
	db.MustExec("create table t (doc json, code text collate utf8mb4_bin)")
	db.MustExec(`insert into t values ('{"zip": "123"}', '456')`)
	result := mustQuery(t, db, handlers.Query{Text: "select json_value(doc, '$.zip') as a, json_unquote(json_extract(doc, '$.zip')) as b, code from t"})
	require.Equal(t, `[{"a":"123","b":"123","code":"456"}]`, string(result.Data))
}

func TestResultThatCannotBeJSONIsRefused(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		for _, shape := range []handlers.Shape{handlers.Rows, handlers.Row} {
			_, err := query(t, db, handlers.Query{Text: "select 1 as id, 2 as id", Result: shape}, handlers.Request{})
			require.ErrorIs(t, err, handlers.ErrPermanent)
			require.ErrorContains(t, err, `two columns named "id"`)
		}
	})
	_, err := query(t, testenv.SQLite(t), handlers.Query{Text: "select cast(x'e9' as text) as name"}, handlers.Request{})
	require.ErrorContains(t, err, `column "name" holds text that is not UTF-8`)
}

// endless has a billion rows or more: too many to read within a test's patience.
var endless = per{
	"select generate_series(1, 1000000000000) as n",
	"with recursive s(n) as (select 1 union all select n + 1 from s where n < 1000) select 1 as n from s a, s b, s c",
	"with recursive s(n) as (select 1 union all select n + 1 from s) select n from s",
}

func TestEndlessQueryStopsAtTheLimit(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.SetMaxOpenConns(1) // the next query shows that the connection was given back
		_, err := query(t, db, handlers.Query{Text: endless.on(db)}, handlers.Request{MaxSize: 10_000})
		require.ErrorIs(t, err, handlers.ErrPermanent)
		require.ErrorContains(t, err, "limit of 10000 bytes")

		require.Equal(t, `{"n":1}`, string(mustQuery(t, db, handlers.Query{Text: endless.on(db), Result: handlers.Row}).Data))
	})
}

func TestValueMayFillTheLimitExactly(t *testing.T) {
	db := testenv.SQLite(t)
	for shape, want := range map[handlers.Shape]string{handlers.Rows: `[{"s":"a\"c"}]`, handlers.Row: `{"s":"a\"c"}`, handlers.Value: `a"c`} {
		q := handlers.Query{Text: `select 'a"c' as s`, Result: shape}
		result, err := query(t, db, q, handlers.Request{MaxSize: len(want)})
		require.NoError(t, err)
		require.Equal(t, want, string(result.Data))
		_, err = query(t, db, q, handlers.Request{MaxSize: len(want) - 1})
		require.ErrorContains(t, err, "larger than the limit")
	}
}

func TestFailureAmidTheRowsIsNotAShortResult(t *testing.T) {
	_, err := query(t, testenv.Postgres(t), handlers.Query{Text: "select 1 / (3 - generate_series(1, 5)) as n"}, handlers.Request{})
	require.ErrorContains(t, err, "division by zero")
	require.NotErrorIs(t, err, handlers.ErrPermanent)
}

func TestTimeoutEndsTheQueryOnTheServer(t *testing.T) {
	db := testenv.Postgres(t)
	h, err := handlers.SQL(db.DB.DB, handlers.Query{Text: "select pg_sleep(600)"})
	require.NoError(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := h.Rebuild(ctx, handlers.Request{})
		done <- err
	}()
	const sleeping = "select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'"
	testenv.Until(t, "the query runs", func() bool { return db.Int(sleeping) == 1 })
	cancel()
	require.ErrorIs(t, testenv.Receive(t, done), context.Canceled)
	testenv.Until(t, "the server drops it", func() bool { return db.Int(sleeping) == 0 })
}

func TestTimeoutEndsTheQueryOnMySQLToo(t *testing.T) {
	// It sends nothing for hours, so the server never notices that its client has left.
	const slow = "with recursive s(n) as (select 1 union all select n + 1 from s where n < 700) select sum(a.n * b.n + c.n * d.n) from s a, s b, s c, s d"
	for name, q := range map[string]handlers.Query{
		"plain":     {Text: slow},
		"prepared":  {Text: slow + " where a.n > ?", Args: []string{"0"}},
		"statement": {Text: slow, Result: handlers.None},
	} {
		t.Run(name, func(t *testing.T) {
			db := testenv.MySQL(t)
			h, err := handlers.SQL(db.DB.DB, q)
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
			defer cancel()
			_, err = h.Rebuild(ctx, handlers.Request{})
			require.Error(t, err)
			require.Error(t, ctx.Err(), "it ended by itself: %v", err)
			const running = "select count(*) from information_schema.processlist where db = database() and info like 'with recursive%'"
			testenv.Until(t, "the server drops it", func() bool { return db.Int(running) == 0 })
		})
	}
}

func TestBadQueryIsRefusedWithAllItsFaults(t *testing.T) {
	_, err := handlers.SQL(nil, handlers.Query{Text: " \n", Args: []string{"{key"}, Result: "table"})
	require.ErrorContains(t, err, "the query is empty")
	require.ErrorContains(t, err, `result is "table"`)
	require.ErrorContains(t, err, `argument "{key"`)
}
