package relay_test

import (
	"context"
	"slices"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	installer "github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func specOf(tb testing.TB, triggers []trigger.Spec) installer.Spec {
	tb.Helper()
	tables, err := trigger.Tables(triggers)
	require.NoError(tb, err)
	return installer.Spec{Tables: tables}
}

func finderOf(db *database.DB) *lookup.Finder {
	return lookup.NewFinder(map[string]*database.DB{"main": db})
}

func scriptFor(tb testing.TB, db *testenv.Database, triggers ...trigger.Spec) string {
	tb.Helper()
	script, _, err := installer.SQL(tb.Context(), db.DB, specOf(tb, triggers))
	require.NoError(tb, err)
	return script
}

// check returns the gaps.
func check(tb testing.TB, db *testenv.Database, triggers ...trigger.Spec) error {
	tb.Helper()
	found, err := installer.NewInspector(db.DB, specOf(tb, triggers), finderOf(db.DB)).Inspect(tb.Context())
	require.NoError(tb, err)
	return found.Err()
}

// install leaves out the rows that installing itself writes.
func install(tb testing.TB, db *testenv.Database, triggers ...trigger.Spec) {
	tb.Helper()
	db.MustRun(scriptFor(tb, db, triggers...))
	db.MustExec("delete from settle_outbox where reason = 'triggers changed'")
}

// startRelay runs a relay, on a pool of its own, until stop is called or the test ends.
func startRelay(tb testing.TB, db *testenv.Database, rdb *redis.Client, triggers ...trigger.Spec) (stop func()) {
	tb.Helper()
	pool, err := database.Open(db.URL, relay.Connections)
	require.NoError(tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(tb, relay.New("main", pool, specOf(tb, triggers), finderOf(pool), relay.Destination{Store: store.New(rdb, ""), Emit: client.New(rdb).Emit}, zerolog.Nop()).Run(ctx))
	})
	stop = func() {
		cancel()
		running.Wait()
		_ = pool.Close()
	}
	tb.Cleanup(stop)
	return stop
}

const countRows = "select count(*) from settle_outbox"

func awaitEmpty(tb testing.TB, db *testenv.Database) {
	tb.Helper()
	testenv.Until(tb, "the outbox is empty", func() bool { return db.Int(countRows) == 0 })
}

// collect removes and returns what the aggregate's stream holds.
func collect(t *testing.T, rdb *redis.Client, aggregate string) (invs []event.Invalidation) {
	t.Helper()
	stream := "settle:{" + aggregate + "}:events"
	entries, err := rdb.XRange(t.Context(), stream, "-", "+").Result()
	require.NoError(t, err)
	require.NoError(t, rdb.Del(t.Context(), stream).Err())
	for _, entry := range entries {
		var pairs []string
		for name, value := range entry.Values {
			pairs = append(pairs, name, value.(string))
		}
		inv, err := wire.FromEntry(aggregate, pairs, func(string) bool { return true })
		require.NoError(t, err)
		invs = append(invs, inv)
	}
	return invs
}

func awaitFeed(t *testing.T, rdb *redis.Client, done func(fleet.Feed) bool) {
	t.Helper()
	testenv.Until(t, "the relay reports", func() bool {
		feeds, err := fleet.Feeds(t.Context(), store.New(rdb, "settle"))
		require.NoError(t, err)
		return slices.ContainsFunc(feeds, done)
	})
}
