package outbox_test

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
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/outbox"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/internal/wire"
)

func install(tb testing.TB, db *testenv.Database, triggers ...outbox.Trigger) {
	tb.Helper()
	script, err := outbox.SQL(db.Dialect, triggers)
	require.NoError(tb, err)
	db.MustExec(script)
}

// startRelay runs a relay, on a pool of its own, until stop is called or the test ends.
func startRelay(tb testing.TB, db *testenv.Database, rdb *redis.Client, triggers ...outbox.Trigger) (stop func()) {
	tb.Helper()
	pool, err := database.Open(db.URL, outbox.Connections)
	require.NoError(tb, err)
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		assert.NoError(tb, outbox.NewRelay("main", pool, triggers, client.New(rdb), zerolog.Nop()).Run(ctx))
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
		inv, err := wire.FromEntry(aggregate, pairs)
		require.NoError(t, err)
		invs = append(invs, inv)
	}
	return invs
}

func awaitFeed(t *testing.T, rdb *redis.Client, done func(store.Feed) bool) {
	t.Helper()
	testenv.Until(t, "the relay reports", func() bool {
		feeds, err := store.New(rdb, "settle").Feeds(t.Context())
		require.NoError(t, err)
		return slices.ContainsFunc(feeds, done)
	})
}
