package follow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func TestAFilterOrAnExpressionSparesTheKeysThatARowCannotChange(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, `create table posts (id int, owner int, email text, is_public bool, deleted_at date, body text) partition by list (id);
			create table rest partition of posts default; create table votes (post int, score int)`, databases+followed(map[string]string{
			"mail":  "select count(*) from posts where lower(email) = $1 and deleted_at is null and body <> ''",
			"feed":  "select count(*) from posts where owner = $1 or is_public",
			"votes": "select count(*) from votes v join posts p on p.id = v.post where (owner = $1 or is_public) and 100 / score > 0",
		})).install()
		s.start()
		for _, ref := range []string{"mail a", "mail b", "feed 1", "feed 2", "votes 1", "votes 2"} {
			s.settled(strings.Fields(ref)[0], strings.Fields(ref)[1])
		}
		for _, step := range []struct {
			change   string
			rebuilds int
		}{
			{"insert into posts values (1, 1, 'A', false, '2026-01-01', 'x')", 2},
			{"insert into posts values (2, null, null, false); delete from posts where id = 2", 0},
			{"update posts set deleted_at = null", 1},
			{"update posts set body = repeat('long', 5000)", 1},
			{"insert into votes values (1, -5)", 0},
			{"insert into votes values (1, 5)", 1},
			{"update posts set is_public = true", 4},
			{"insert into votes values (1, 5)", 2},
			{"insert into votes values (7, 0); delete from votes where score = 0", 2}, // which raises an error
		} {
			// A rebuild may come between the two halves of one change.
			require.InDelta(t, 1.5*float64(step.rebuilds), s.rebuildsFor(step.change), 0.5*float64(step.rebuilds), step.change)
		}
		require.Equal(t, `[{"count":1}] [{"count":1}] [{"count":2}]`, s.read("mail", "a")+" "+s.read("feed", "2")+" "+s.read("votes", "2"))
	})
}

func TestAFilterFollowsAnEnumsLabelInASessionThatStaysOpen(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create type state as enum ('active', 'gone'); create table plans (org int, state state)",
		followed(map[string]string{"a": "select count(*) from plans where org = $1 and state = 'active'"})).install()
	s.start()
	app, err := s.db.Conn(t.Context())
	require.NoError(t, err)
	defer app.Close()
	subscribe := func() {
		_, err := app.ExecContext(t.Context(), "insert into plans values (1, 'active')")
		require.NoError(t, err)
	}
	subscribe()
	s.db.MustExec("alter type state rename value 'active' to 'legacy'; alter type state add value 'active'")
	require.Equal(t, `[{"count":0}]`, s.settled("a", "1"))
	s.wait()
	subscribe()
	require.Equal(t, `[{"count":1}]`, s.settled("a", "1"))
}

const monthly = `
aggregates:
  a:
    debounce: 0s
    key_pattern: (?P<site>\d+)/(?P<from>[\d-]+)/(?P<to>[\d-]+)
    sql:
      database: main
      follow: true
      result: value
      settings: {timezone: Asia/Tokyo}
      args: ["{site}", "{from}", "{to}"]
      query: select (select count(*) from hits where site = $1 and at >= $2::date and at < $3::date + 1) from pg_advisory_xact_lock_shared(1)
`

func TestARowReachesOnlyTheRangesThatHoldIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, "create table hits (site int, at timestamptz)", databases+monthly).install()
		s.start()
		month := func(n int) string { return fmt.Sprintf("1/2026-%02d-01/2026-%02[1]d-28", n) }
		for n := 1; n <= 6; n++ {
			s.settled("a", month(n))
		}
		require.EqualValues(t, 1, s.rebuildsFor("insert into hits values (1, '2026-02-28 20:00Z'), (2, '2026-01-05')"))
		require.Equal(t, "1", s.read("a", month(3)), "it is March in Tokyo")
		require.EqualValues(t, 2, s.rebuildsFor("update hits set at = '2026-05-05' where site = 1"))
		s.rebuildsFor("insert into hits select 1, '2026-06-02'::date + i * interval '1s' from generate_series(1, 1500) i")
		require.Equal(t, "1500", s.read("a", month(6)))

		// A first rebuild has taken its snapshot, and has no value yet.
		gate, err := s.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = gate.ExecContext(t.Context(), "select pg_advisory_xact_lock(1)")
		require.NoError(t, err)
		go s.client.Get(t.Context(), "a", month(7)) //nolint:errcheck // it only starts the rebuild
		testenv.Until(t, "the rebuild waits", func() bool {
			return s.db.Int("select count(*) from pg_stat_activity where wait_event = 'advisory' and datname = current_database()") > 0
		})
		s.db.MustExec("insert into hits values (1, '2026-07-07')")
		testenv.Until(t, "the running key has heard", func() bool { return strings.Contains(s.mustSettle("inspect", "a", month(7), "--json"), "hits.insert") })
		require.NoError(t, gate.Rollback())
		require.Equal(t, "1", s.settled("a", month(7)))
	})
}

func TestARangeReachesADependentWhoseSourceIsNotStored(t *testing.T) {
	t.Parallel()
	const shape = `debounce: 0s, key_pattern: '(?P<k>\d)/(?P<m>\d)',
    sql: {database: main, result: value, args: ['{k}', '{m}'], query: 'select count(*) from sales where shop = $1 and cents >= $2'`
	s := newSite(t, testenv.Postgres(t), sales, `aggregates:
  a: {on_change: [{aggregate: b, key: '{key}'}], `+shape+`, follow: true}}
  b: {`+shape+`}}`).install()
	s.start()
	s.wait()
	require.Equal(t, "0", s.settled("b", "1/7"))
	s.db.MustExec("insert into sales values (1, 8)")
	require.Equal(t, "1", s.settled("b", "1/7"))
}

func TestABulkChangeReachesSideEffectsKeyByKey(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table users (id int); create table called (id text)", `aggregates:
  a:
    sql: {database: main, follow: true, args: ['{keys}'], batch: {key: id}, query: 'select id from users where id = any($1)'}
    on_change: [{aggregate: hook, key: '{key}'}]
  hook:
    sql: {database: main, result: none, args: ['{keys}'], batch: {}, query: 'insert into called select unnest($1::text[])'}`).install()
	s.start()
	s.wait()
	s.rebuildsFor("insert into users select generate_series(1, 4500)")
	require.EqualValues(t, 4500, s.db.Int("select count(distinct id) from called"))
}

func TestATriggerNamesAnyNumberOfKeysThatLeadToSideEffects(t *testing.T) {
	t.Parallel()
	const keys = 100_001
	s := newSite(t, testenv.Postgres(t), "create table users (id int); create table orders (id int); create table hits (id int)", `
aggregates:
  users: {sql: {database: main, follow: true, args: ['{key}'], query: 'select id from users where id = $1'}, on_change: [{aggregate: hook, key: '{key}'}]}
  hook: {sql: {database: main, result: none, args: ['{key}'], query: 'select $1::int'}}
  hits: {sql: {database: main, follow: true, args: ['{key}'], query: 'select id from hits where id = $1'}}
outbox: [{database: main, triggers: [{table: orders, invalidate: [{aggregate: hook, key: '{id}'}]}]}]`).install()
	for table, want := range map[string]int{"users": keys, "orders": keys, "hits": 1} {
		s.db.MustExec(fmt.Sprintf("truncate settle_outbox; insert into %s select generate_series(1, %d)", table, keys))
		require.EqualValues(t, want, s.db.Int("select count(*) from settle_outbox"), table)
	}
}

func TestABulkChangeIsNotBuiltKeyByKeyAndItsWasteShows(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, "create table users as select id, 0 as score from generate_series(1, 110000) id",
			databases+followed(map[string]string{"a": "select score from users where id = $1"})).install()
		daemon := s.start()
		s.settled("a", "1")
		s.settled("a", "110000")
		for i, keys := range []int{30_000, 105_000} {
			s.rebuildsFor(fmt.Sprintf("update users set score = score + 1 where id <= %d", keys))
			// The first 4,000 keys are sent before the change is known for a flood, so a quick worker builds some.
			require.Less(t, int(s.status().Aggregates[0].Keys), keys/2)
			require.JSONEq(t, fmt.Sprintf(`[{"score":%d}]`, i+1), s.read("a", "1", client.NoWait()))
		}
		testenv.Until(t, "the waste is reported", func() bool { return strings.Contains(s.mustSettle("status"), "users (") })
		_, metrics := fetch(t, daemon.URL+"/metrics")
		require.Contains(t, metrics, `settle_unchanged_rebuilds{aggregate="a",cause="users"}`)
	})
}
