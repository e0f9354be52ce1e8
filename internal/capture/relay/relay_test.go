package relay_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func insertKey(key string) string {
	return "insert into settle_outbox (aggregate, event_key) values ('board', '" + key + "')"
}

func key(key string) event.Invalidation { return event.Invalidation{Aggregate: "board", Key: key} }

func TestFormat1OutboxIsDrained(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		fixture, err := os.ReadFile("testdata/format1/" + string(db.Dialect) + ".sql")
		require.NoError(t, err)
		for statement := range strings.SplitSeq(strings.TrimSuffix(string(fixture), ";\n"), ";\n") {
			db.MustExec(statement)
		}
		install(t, db) // as an upgrade would
		require.NoError(t, check(t, db))

		rdb := testenv.StartRedis(t).Client()
		startRelay(t, db, rdb)
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{{Aggregate: "totals"}}, collect(t, rdb, "totals"))
		require.Equal(t, []event.Invalidation{
			{Aggregate: "board", Key: "42", Reason: "solve"},
			{Aggregate: "board", Prefix: "team/7/", Now: true},
			{Aggregate: "board", All: true, TraceParent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
		}, collect(t, rdb, "board"))
	})
}

func TestLateCommitWithALowerIDIsNeitherSkippedNorWaitedFor(t *testing.T) {
	t.Parallel()
	for _, db := range []*testenv.Database{testenv.Postgres(t), testenv.MySQL(t)} {
		install(t, db)
		rdb := testenv.StartRedis(t).Client()
		slow, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		for _, early := range []string{"a", "b", "c"} { // around and among the rows that commit
			_, err = slow.ExecContext(t.Context(), insertKey("late"))
			require.NoError(t, err)
			db.MustExec(insertKey(early))
		}
		_, err = slow.ExecContext(t.Context(), insertKey("late"))
		require.NoError(t, err)

		startRelay(t, db, rdb)
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{key("a"), key("b"), key("c")}, collect(t, rdb, "board"))
		require.NoError(t, slow.Commit())
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{key("late")}, collect(t, rdb, "board"))
	}
}

func TestRelaysAtOnceShareABacklog(t *testing.T) {
	t.Parallel()
	const rows = 12_000
	values := make([]string, rows)
	for i := range values {
		values[i] = fmt.Sprintf("('board', '%d')", i)
	}
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		install(t, db)
		db.MustExec("insert into settle_outbox (aggregate, event_key) values " + strings.Join(values, ","))
		rdb := testenv.StartRedis(t).Client()
		for range 3 {
			startRelay(t, db, rdb)
		}
		awaitEmpty(t, db)
		invs, keys := collect(t, rdb, "board"), map[string]bool{}
		for _, inv := range invs {
			keys[inv.Key] = true
		}
		require.Len(t, keys, rows)
		if db.Dialect != database.SQLite {
			require.Len(t, invs, rows, "no row is sent twice")
		}
	})
}

// freezer stops a relay as it is about to send its rows.
type freezer struct {
	frozen chan struct{}
	thaw   <-chan struct{}
	once   sync.Once
}

func (*freezer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (f *freezer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		f.hold(cmd)
		return next(ctx, cmd)
	}
}

func (f *freezer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		f.hold(cmds[0])
		return next(ctx, cmds)
	}
}

func (f *freezer) hold(cmd redis.Cmder) {
	if strings.Contains(fmt.Sprint(cmd.Args()), "{board}:events") {
		f.once.Do(func() { close(f.frozen) })
		<-f.thaw
	}
}

func TestFrozenRelaysRowsPassToAnother(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	databases := []*testenv.Database{testenv.Postgres(t), testenv.MySQL(t), testenv.SQLite(t)}
	var want []event.Invalidation
	for _, db := range databases {
		install(t, db)
		db.MustExec(insertKey(string(db.Dialect)))
		want = append(want, key(string(db.Dialect)))

		rdb, hook := server.Client(), &freezer{frozen: make(chan struct{}), thaw: t.Context().Done()}
		rdb.AddHook(hook)
		startRelay(t, db, rdb)
		testenv.Receive(t, hook.frozen)
		startRelay(t, db, server.Client())
	}
	for _, db := range databases {
		awaitEmpty(t, db)
	}
	require.ElementsMatch(t, want, collect(t, server.Client(), "board"))
}

func TestRowThatCanNeverBeValidIsRejectedAndBlocksNothing(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		install(t, db)
		db.MustExec(insertKey(strings.Repeat("é", 20_000)))
		db.MustExec("insert into settle_outbox (aggregate, event_key, event_all) values ('board', '1', true), ('no way', '1', false)")
		causes := map[string][]string{"board": {"the limit is 512 bytes", "only one of"}, relay.Unnamed: {`aggregate "no way"`}}
		if db.Dialect == database.SQLite {
			db.MustExec("insert into settle_outbox (aggregate, event_key, event_now) values ('board', '1', 'soon'), ('board', x'e9', 0)")
			causes["board"] = append(causes["board"], "event_now is neither true nor false", "UTF-8")
		}
		longest := strings.Repeat("x", event.MaxKeyLen)
		db.MustExec(insertKey(longest))

		rdb := testenv.StartRedis(t).Client()
		startRelay(t, db, rdb)
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{key(longest)}, collect(t, rdb, "board"))
		for aggregate, want := range causes {
			entries := rdb.XRange(t.Context(), "settle:{"+aggregate+"}:rejected", "-", "+").Val()
			require.Len(t, entries, len(want))
			for i, cause := range want {
				require.Contains(t, fmt.Sprint(entries[i].Values), cause)
			}
		}
	})
}

func TestRowsWaitUntilRedisAcceptsThemAndTheLagShows(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		install(t, db)
		rdb := testenv.StartRedis(t).Client()
		require.NoError(t, rdb.Set(t.Context(), "settle:{board}:events", "in the way", 0).Err())
		db.MustExec(insertKey("1"))
		db.MustExec(insertKey("2"))
		startRelay(t, db, rdb)
		awaitFeed(t, rdb, func(f fleet.Feed) bool {
			return f.Kind == "outbox" && f.Name == "main" && f.Lag == 2 && strings.Contains(f.Error, "WRONGTYPE") &&
				f.OldestWait > time.Second && f.OldestWait < time.Minute
		})
		require.NoError(t, rdb.Del(t.Context(), "settle:{board}:events").Err())
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{key("1"), key("2")}, collect(t, rdb, "board"))
	})
}

func TestAMissingTriggerShowsInStatusUntilItIsInstalled(t *testing.T) {
	t.Parallel()
	db, rdb := withSolves(t), testenv.StartRedis(t).Client()
	install(t, db)
	startRelay(t, db, rdb, onSolves)
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return strings.Contains(f.Error, "is missing") })
	install(t, db, onSolves)
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return f.Error == "" })
}

func TestRelayOutlastsADatabaseCrash(t *testing.T) {
	t.Parallel()
	server, rdb := testenv.StartPostgres(t), testenv.StartRedis(t).Client()
	db := server.NewDatabase(t)
	install(t, db)
	db.MustExec(insertKey("1"))
	server.Kill()
	startRelay(t, db, rdb)
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return strings.Contains(f.Error, "connection refused") })

	server.Start()
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return f.Error == "" && f.Lag == 0 })
	require.Equal(t, []event.Invalidation{key("1")}, collect(t, rdb, "board"))
}
