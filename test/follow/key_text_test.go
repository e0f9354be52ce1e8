package follow_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// listed returns a settle.yaml with one query, and triggers for it.
func listed(query, triggers string) string {
	return fmt.Sprintf(`aggregates: {a: {debounce: 0s, sql: {database: main, result: value, args: ['{key}'], query: %q}}}
outbox: [{database: main, triggers: [%s]}]`, query, triggers)
}

func watching(table, key string) string {
	return fmt.Sprintf("{table: %s, invalidate: [{aggregate: a, key: '{%s}'}]}", table, key)
}

func (s *site) rejected() string {
	return fmt.Sprint(s.client.Redis().XRange(s.Context(), "settle:{a}:rejected", "-", "+").Val())
}

func TestAMySQLLookupWritesABinaryUUIDAsItsTriggerDoes(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), "create table issues (id int, project binary(16));\ncreate table comments (issue int);\n"+
		"insert into issues values (5, unhex(replace('"+uuid+"', '-', '')));",
		listed("select count(*) from comments join issues on id = issue where project = unhex(replace(?, '-', ''))",
			"{table: comments, invalidate: [{aggregate: a, lookup: {database: main, query: 'select project from issues where id = ?', args: ['{issue}']}}]}")).install()
	s.start()
	s.db.MustExec("insert into comments values (5), (6)") // two, so that the lookup is a UNION
	s.wait()
	require.Equal(t, "1", s.read("a", uuid, client.NoWait()))
	s.db.MustExec("insert into comments values (5)")
	require.Equal(t, "2", s.settled("a", uuid))
}

func TestAMySQLTimestampKeyIsKeptFreshInTheURLsZone(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.MySQL(t), "create table t (at timestamp null, n int);\ninsert into t values ('2026-03-01 12:00', 1);",
		"databases: {main: '$DB?timezone=+05:30'}\n"+listed("select n from t where at = ?", watching("t", "at"))).install()
	s.start()
	require.Equal(t, "1", s.settled("a", "2026-03-01 17:30:00"))
	s.db.MustExec("update t set n = 2")
	require.Equal(t, "2", s.settled("a", "2026-03-01 17:30:00"))
	_, stderr, err := s.settle("check")
	require.NoError(t, err)
	require.Contains(t, stderr, "invalidates all keys of a")
}

func TestACellThatCannotBeAKeyReachesAllAndIsReported(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table plans (ends date)", totals("select count(*) from plans where ends = $1")).install()
	s.start()
	require.Equal(t, "0", s.settled("a", "2026-03-01"))
	s.wait()
	before := s.rebuilds()
	s.db.MustExec("insert into plans values ('0044-03-15 BC')")
	s.wait()
	require.Equal(t, before+1, s.rebuilds())
	require.Contains(t, s.rejected(), "0044-03-15 BC")

	s.db.MustExec("insert into plans values ('infinity')")
	s.wait()
	_, stderr, err := s.settle("emit", "a", "--all", "--wait")
	require.NoError(t, err, stderr)
	require.Zero(t, s.status().Aggregates[0].Failing)
}

func TestACellTooLongForAKeyStillReachesTheKeyThatItEquals(t *testing.T) {
	const long = "('1.' || repeat('0', 600))::numeric"
	for name, triggers := range map[string]string{
		"trigger": watching("t", "k"),
		"lookup":  "{table: t, invalidate: [{aggregate: a, lookup: {database: main, query: select k from t}}]}",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.Postgres(t), "create table t (k numeric)", listed("select count(*) from t where k = $1", triggers)).install()
			daemon := s.start()
			require.Equal(t, "0", s.settled("a", "1"))
			s.db.MustExec("insert into t values (" + long + ")")
			require.Equal(t, "1", s.settled("a", "1"))
			require.Regexp(t, "too long|cannot be a key", s.rejected()+daemon.Log())
		})
	}
}

func TestAKeyThatADomainRoundsIsKeptFresh(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create domain price as numeric(6, 2); create table offers (price price, stock int); insert into offers values (1.24, 5)",
		totals("select stock from offers where price = $1::price")).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1.239"))
	s.db.MustExec("update offers set stock = 50")
	require.Equal(t, "50", s.settled("a", "1.239"))
}

func TestTheWritersStylesHideNoRowFromALookup(t *testing.T) {
	const (
		schema = `create table plans (id int, lead interval, rate float8); create table fees (lead interval, rate float8, cents int);
			insert into plans values (1, '-1 day -2 hours', 0.1::float8 + 0.2); insert into fees select lead, rate, 5 from plans`
		query  = "select cents from plans join fees using (lead, rate) where id = $1"
		lookup = "{database: main, query: 'select id from plans where lead = $1 and rate = $2', args: ['{lead}', '{rate}']}"
	)
	for name, yaml := range map[string]string{"followed": totals(query), "listed": listed(query, "{table: fees, invalidate: [{aggregate: a, lookup: "+lookup+"}]}")} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, testenv.Postgres(t), schema, yaml).install()
			// So the release before installed it.
			s.db.MustExec(`do $$ begin execute (select format('alter function %s reset intervalstyle', tgfoid::regproc) from pg_trigger where tgrelid = 'fees'::regclass limit 1); end $$`)
			_, stderr, err := s.settle("check")
			require.Error(t, err)
			require.Contains(t, stderr, "in the style of each session")

			s.install().start()
			require.Equal(t, "5", s.settled("a", "1"))
			s.db.MustExec("begin; set local intervalstyle = sql_standard; set local extra_float_digits = 0; update fees set cents = 50; commit")
			require.Equal(t, "50", s.settled("a", "1"))
		})
	}
}

func TestAWorkerWithNoRelayKeepsEachSpellingFreshOrRefusesIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table sales (shop int, rate numeric, cents int); insert into sales values (7, 1.50, 5)",
		"outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a, key: '{shop}/{rate}'}]}]}]").install()
	s.db.MustExec("delete from settle_outbox")
	h, err := handlers.SQL(s.db.DB.DB, handlers.Query{
		Text: "select cents from sales where shop = $1 and rate = $2", Args: []string{"{shop}", "{rate}"}, Result: handlers.Value,
	})
	require.NoError(t, err)
	w, err := worker.New(s.client.Redis(), worker.Options{})
	require.NoError(t, err)
	w.Handle("a", h, worker.Debounce(0), worker.KeyPattern(`(?P<shop>\d+)/(?P<rate>.+)`))
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	t.Cleanup(func() { stop(); require.NoError(t, <-ended) })

	require.Equal(t, "5", s.read("a", "7/1.5"), "before any relay has said how keys are spelled")
	s.start()
	for _, cents := range []string{"6", "7"} {
		s.db.MustExec("update sales set cents = " + cents)
		require.Equal(t, cents, s.settled("a", "7/1.5"))
	}
	_, err = s.client.Get(s.patience(), "a", "007/1.5")
	require.ErrorIs(t, err, event.ErrInvalid)
}

func TestAVirtualColumnInATriggerIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	schema := "create table t (email text, login text generated always as (lower(email)) virtual)"
	if db.Int("select current_setting('server_version_num')::int") < 180000 { // which has none, but lets the catalogue say so
		schema = strings.Replace(schema, "virtual", "stored", 1) + "; update pg_attribute set attgenerated = 'v' where attrelid = 't'::regclass and attname = 'login'"
	}
	db.MustExec(schema)
	for _, trigger := range []string{watching("t", "login"), "{table: t, columns: [login], invalidate: [{aggregate: a, key: '{email}'}]}"} {
		s := newSite(t, db, "select 1", listed("select count(*) from t where email = $1", trigger))
		script, _, err := s.settle("outbox", "sql")
		require.NoError(t, err)
		_, err = db.ExecContext(t.Context(), script)
		require.ErrorContains(t, err, `"login" of "t" is a virtual generated column`)
		_, stderr, err := s.settle("check")
		require.Error(t, err)
		require.Contains(t, stderr, "virtual generated column")
	}
}

func TestAVirtualColumnIsAKeyOnMySQLAndSQLite(t *testing.T) {
	for placeholder, open := range map[string]func(testing.TB) *testenv.Database{"?": testenv.MySQL, "$1": testenv.SQLite} {
		t.Run(map[string]string{"?": "mysql", "$1": "sqlite"}[placeholder], func(t *testing.T) {
			t.Parallel()
			s := newSite(t, open(t), "create table t (n int, tens int generated always as (n * 10) virtual);\ninsert into t (n) values (1);",
				listed("select count(*) from t where tens = "+placeholder, watching("t", "tens"))).install()
			s.start()
			require.Equal(t, []string{"1", "0"}, []string{s.settled("a", "10"), s.settled("a", "20")})
			s.db.MustExec("update t set n = 2")
			require.Equal(t, []string{"0", "1"}, []string{s.settled("a", "10"), s.settled("a", "20")})
		})
	}
}

func TestATruncateIsSeenWhateverMySQLsNamesHold(t *testing.T) {
	t.Parallel()
	first := testenv.MySQL(t)
	name := first.URL[strings.LastIndex(first.URL, "/")+1:] + "-app"
	first.MustExec("create database `" + name + "`")
	s := newSite(t, testenv.OpenDatabase(t, first.URL+"-app"), "create table `café-sales` (shop int);\ninsert into `café-sales` values (1);",
		listed("select count(*) from `café-sales` where shop = ?", watching("café-sales", "shop"))).install()
	s.start()
	require.Equal(t, "1", s.settled("a", "1"))
	s.db.MustExec("truncate `café-sales`")
	require.Equal(t, "0", s.settled("a", "1"))
}
