package follow_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/internal/testenv"
)

const sum = "select sum(cents) from sales where shop = $1"

// quickly has a short max_lag, and a dependent.
func quickly(query string) string {
	return strings.Replace(totals(query), "{a: {", "{b: {max_lag: 1s, sql: {database: main, query: 'select $1::text', args: ['{key}']}}, "+
		"a: {max_lag: 1s, on_change: [{aggregate: b, key: '{key}'}], ", 1)
}

func (s *site) get(aggregate, key string, opts ...client.GetOption) client.Value {
	s.Helper()
	value, err := s.client.Get(s.patience(), aggregate, key, opts...)
	require.NoError(s, err)
	return value
}

// awaitUnproved takes the cause, or none for proved.
func (s *site) awaitUnproved(aggregate, cause string) (unproved *ops.Unproved) {
	s.Helper()
	testenv.Until(s, fmt.Sprintf("%s is unproved for %q", aggregate, cause), func() bool {
		for _, a := range s.status().Aggregates {
			if a.Name == aggregate {
				unproved = a.Unproved
			}
		}
		return unproved == nil && cause == "" || unproved != nil && string(unproved.Cause) == cause
	})
	return unproved
}

func TestG13EveryoneIsToldOfAGapAndOfItsEnd(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, quickly(sum)).install()
	daemon := s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	s.settled("b", "1")
	told := make(chan *client.Doubt, 100)
	go func() {
		for update := range s.client.Watch(t.Context(), "a", client.WithStandings()) {
			if update.Standing != nil {
				told <- update.Standing.Doubt
			}
		}
	}()

	s.db.MustExec("alter table sales disable trigger user")
	require.Contains(t, s.awaitUnproved("a", "gap").Reason, "is disabled; run `settle install`")
	testenv.Until(t, "the dependent is named too", func() bool { return strings.Contains(s.awaitUnproved("b", "upstream").Reason, "is disabled") })
	testenv.Until(t, "the watcher is told", func() bool { doubt := testenv.Receive(t, told); return doubt != nil && doubt.Cause == "gap" })
	stdout, _, err := s.settle("status")
	require.NoError(t, err)
	require.Regexp(t, `UNPROVED.*\na +all .*is disabled`, stdout)
	_, metrics := fetch(t, daemon.URL+"/metrics")
	require.Regexp(t, `settle_unproved_seconds\{aggregate="b"\} [1-9]`, metrics)
	response, err := http.Get(daemon.URL + "/v1/values/b/1")
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, "true", response.Header.Get("Settle-Stale"))
	require.Contains(t, response.Header.Get("Settle-Unproved"), "is disabled")

	// Key 2 is not read, so only the end of the gap can bring it up to date.
	s.read("a", "2")
	s.db.MustExec("update sales set cents = 50")
	s.awaitValue("a", "1", "50")
	require.Contains(t, s.mustSettle("inspect", "a", "1"), "is disabled", "also of a value that has just been rebuilt")
	s.db.MustExec("update sales set cents = 70")
	s.install()
	testenv.Until(t, "the watcher is cleared", func() bool { return testenv.Receive(t, told) == nil })
	s.awaitUnproved("b", "")
	s.wait()
	require.Equal(t, "70", s.read("a", "2", client.NoWait()))
}

func TestG13PostgresGoingBackVoidsAndACleanRestartDoesNot(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s := newSite(t, server.NewDatabase(t), sales+"create unlogged table carts as select 1 as shop",
		followed(map[string]string{"a": sum, "carts": "select count(*) from carts where shop = $1"})).install()
	s.start()
	s.db.SetMaxIdleConns(0)
	settled := func(aggregate string) (value string) {
		testenv.Until(t, "a rebuild has a live connection", func() bool {
			got, err := s.client.Get(s.patience(), aggregate, "1", client.Settled())
			value = string(got.Data)
			return err == nil
		})
		return value
	}
	require.Contains(t, settled("carts"), "1")
	settled("a")
	s.wait()

	before := s.rebuilds()
	server.Restart()
	require.Contains(t, settled("carts"), "1")
	require.Equal(t, before, s.rebuilds())

	server.Kill()
	server.Start()
	require.Contains(t, settled("carts"), "0")

	promote := server.BeginFailover()
	s.db.MustExec("update sales set cents = 70")
	require.Contains(t, settled("a"), "70")
	promote()
	require.Contains(t, settled("a"), "5")
}

func TestG13OneFleetHoldsAnOutboxAtATime(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		t.Parallel()
		const yaml = `
aggregates: {a: {debounce: 5ms, max_lag: 1s, sql: {database: main, result: value, query: "select max(cents) from sales"}}}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a}]}]}]`
		first := newSite(t, db, sales, yaml).install()
		holder := first.start()
		require.Equal(t, "6", first.settled("a", ""))
		second := newSite(t, db, "select 1;", yaml)
		second.start()
		require.Equal(t, "6", second.read("a", ""))
		require.Contains(t, second.awaitUnproved("a", "gap").Reason, "another fleet")

		for cents := 10; cents < 20; cents++ {
			db.MustExec(fmt.Sprint("update sales set cents = ", cents))
			require.Equal(t, fmt.Sprint(cents), first.settled("a", ""))
		}
		holder.Stop()
		second.awaitUnproved("a", "")
		require.Equal(t, "19", second.settled("a", ""))
	})
}

func TestG13AWorkerOnAnotherDatabaseLeavesNoDoubtBehind(t *testing.T) {
	t.Parallel()
	s, staging := newSite(t, testenv.Postgres(t), sales, quickly(sum)).install(), newSite(t, testenv.Postgres(t), sales, quickly(sum)).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	staging.redis = s.redis
	stray := staging.start()
	testenv.Until(t, "both outboxes have answered", func() bool {
		paths, err := fleet.ReadPaths(t.Context(), store.New(s.client.Redis(), ""), fleet.FeedPasses)
		return err == nil && len(slices.DeleteFunc(paths.All, func(path fleet.Path) bool { return path.Pass.Source == "" })) == 2
	})
	stray.Stop()
	testenv.Until(t, "a settled read is answered", func() bool {
		_, err := s.client.Get(s.patience(), "a", "1", client.Settled())
		return err == nil
	})
}

func TestG13SQLiteTriggersThatWereAwayForOneTransactionVoid(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.SQLite(t), sales, `
aggregates: {a: {sql: {database: main, result: value, query: "select max(cents) from sales"}}}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a}]}]}]`).install()
	s.start()
	require.Equal(t, "6", s.settled("a", ""))
	var load string
	require.NoError(t, s.db.QueryRowContext(t.Context(), `
		select group_concat('drop trigger ' || name, ';') || '; update sales set cents = 50;' || group_concat(sql, ';')
		from sqlite_master where type = 'trigger'`).Scan(&load))
	s.db.MustExec("begin;" + load + "; commit")
	require.Equal(t, "50", s.settled("a", ""))
}

func TestG13AnyChangeOfMeaningVoidsAndNoOtherMigration(t *testing.T) {
	t.Parallel()
	queries := map[string]string{
		"array":     "select to_jsonb(labels) from items where shop = $1",
		"composite": "select to_jsonb(origin) from items where shop = $1",
		"enum":      "select to_jsonb(enum_range(null::size)) from items where shop = $1",
		"view":      "select * from offers where shop = $1",
		"collation": "select name from people where shop = $1 order by name limit 1",
		"search":    "select count(*) from people where shop = $1 and to_tsvector('site', name) @@ to_tsquery('site', 'cat')",
		"role":      "select pg_has_role('pg_monitor', 'payroll', 'member') from sales where shop = $1",
		"zone":      "select extract(hour from to_timestamp(cents)) from sales where shop = $1",
	}
	db := testenv.StartPostgres(t).NewDatabase(t)
	s := newSite(t, db, sales+`create role payroll; create type label as enum ('new'); create type address as (zip text); create type size as enum ('s');
		create table items (shop int, labels label[], origin address); insert into items values (1, '{new}', row('123'));
		create view offers as select shop, cents from sales; create text search configuration site (copy = simple);
		create table people (shop int, name text collate "C"); insert into people values (1, 'cats'), (1, 'Dogs')`, followed(queries)).install()
	s.start()
	compare := func() []string {
		db.SetMaxIdleConns(0) // new sessions
		s.wait()
		_, stale := s.compare(queries, func(string) int { return 1 })
		return stale
	}
	require.Empty(t, compare())
	rebuildsOf := func() (counts []int64) {
		s.wait()
		for _, a := range s.status().Aggregates {
			if a.Name != "role" { // it reads the catalogue, all of which counts
				counts = append(counts, a.RebuildsTotal)
			}
		}
		return counts
	}

	before := rebuildsOf()
	db.MustExec(`alter table sales add column note text; create index on people (shop); grant select on items to payroll; analyze;
		create type colour as enum ('red'); create table other (c colour); create function f() returns int return 1; create schema extra; create role clerk in role payroll`)
	db.MustExec("vacuum freeze")
	require.Equal(t, before, rebuildsOf())

	collation := "en-x-icu"
	if hasICU := db.Int("select count(*) from pg_collation where collprovider = 'i'") > 0; !hasICU {
		collation = "default"
	}
	for _, migration := range []string{
		"alter type label rename value 'new' to 'fresh'", "alter type address rename attribute zip to postcode", "alter type size add value 'l'",
		"alter view offers rename column cents to amount", `alter table people alter name type text collate "` + collation + `"`,
		"alter text search configuration site alter mapping for asciiword with english_stem", "grant payroll to pg_monitor",
		"alter role settle set timezone = 'Asia/Tokyo'",
	} {
		db.MustExec(migration)
		require.Empty(t, compare(), migration)
	}

	before = rebuildsOf()
	db.MustExec("alter view offers rename to gone; alter view gone rename to offers")
	require.NotEqual(t, before, rebuildsOf(), "a change that was undone")
}

func TestG13APartitionThatCameAndWentLeavesNoRow(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), `create table sales (shop int, cents int) partition by list (cents);
		create table first partition of sales for values in (5); insert into sales values (1, 5)`, totals(sum)).install()
	s.start()
	for range 3 {
		require.Equal(t, "5", s.settled("a", "1"))
		s.db.MustExec("create table second partition of sales for values in (7); insert into sales values (1, 7)")
		s.awaitValue("a", "1", "12")
		s.db.MustExec("drop table second")
	}
}

func TestG13WhatCanChangeUnseenIsUnprovedAndASettledReadRebuildsIt(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, quickly("select extract(epoch from now())::text from sales where shop = $1")).install()
	s.start()
	require.NotEqual(t, s.settled("a", "1"), s.settled("a", "1"))
	require.Contains(t, s.awaitUnproved("a", "blind").Reason, "set refresh")

	s = newSite(t, testenv.Postgres(t), sales, quickly(sum)).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	s.db.MustExec("alter table sales enable trigger user") // as a restore leaves them
	require.Contains(t, s.awaitUnproved("a", "blind").Reason, "ENABLE ALWAYS")
	s.db.MustExec("set local session_replication_role = replica; update sales set cents = 50")
	require.Equal(t, "50", s.settled("a", "1"))
	s.install().awaitUnproved("a", "")
}

func TestG13AFeedThatADeployRemovesStopsCountingAndAnAggregateThatItRemovesStaysUnproved(t *testing.T) {
	t.Parallel()
	const kept = "aggregates:\n  kept: {max_lag: 1s, sql: {database: main, result: value, query: 'select max(cents) from sales'}}\n"
	s := newSite(t, testenv.Postgres(t), sales, kept+`  removed: {max_lag: 1s, sql: {database: main, query: 'select 1'}}
outbox: [{database: main}]
routes: [{stream: app, invalidate: [{aggregate: kept}]}]`).install()
	old := s.start()
	require.Equal(t, "6", s.settled("kept", ""))
	s.settled("removed", "")
	s.yaml = fmt.Sprintf("databases: {main: %q}\n%s", s.db.URL, kept)
	s.start()
	old.Stop()

	testenv.Until(t, "both feeds are retired", func() bool { return len(s.status().Outboxes)+len(s.status().Routes) == 0 })
	s.awaitUnproved("kept", "")
	require.Equal(t, "6", s.settled("kept", ""))
	require.True(t, s.get("removed", "").Stale)
}

func TestG13AnOutboxThatOnlyFollowAsksForFeedsOthersOnceItHasRowsForThem(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, strings.Replace(totals(sum), "{a: {", `{
 by-hand: {max_lag: 1s, sql: {database: main, query: select 1}}, unrelated: {max_lag: 1s, sql: {database: main, query: select 1}}, a: {`, 1)).install()
	daemon := s.start()
	s.db.MustExec("insert into settle_outbox (aggregate) values ('by-hand')")
	testenv.Until(t, "its proof waits for the outbox", func() bool {
		return s.client.Redis().HExists(t.Context(), "settle:{by-hand}:state", "\xffvouch").Val()
	})
	s.settled("unrelated", "")
	daemon.Kill()
	s.awaitUnproved("by-hand", "no_worker")
	require.False(t, s.get("unrelated", "").Stale)
}

func TestG13UntouchedKeysStayProvedThroughALongTransactionAndAKill(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales+"insert into sales values (3, 7)", strings.ReplaceAll(quickly(sum), "max_lag: 1s, ", "")).install()
	daemons := []*testenv.Daemon{s.start(), s.start()}
	s.settled("a", "1")
	s.settled("b", "1")
	s.wait()
	long, err := s.db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { require.NoError(t, long.Rollback()) }()
	_, err = long.ExecContext(t.Context(), "update sales set cents = 8 where shop = 3")
	require.NoError(t, err)

	daemons[0].Kill()
	killed, fences := time.Now(), func() []int64 {
		var found []int64
		for _, aggregate := range []string{"a", "b"} {
			value, err := values.Get(t.Context(), store.New(s.client.Redis(), ""), aggregate, "1")
			require.NoError(t, err)
			found = append(found, int64(value.Header.Fence))
		}
		return found
	}
	before := fences()
	testenv.Until(t, "the untouched keys are as of long after that", func() bool {
		s.db.MustExec("update sales set cents = cents + 1 where shop = 2")
		value := s.get("b", "1", client.NoWait()) // a slow machine may raise an alarm, which must not cause a rebuild here
		return !value.Stale && value.AsOf.Sub(killed) > 6*time.Second
	})
	require.Equal(t, before, fences())
}
