package routes_test

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

// A replica is one running Router.
type replica struct {
	stop func()
	mu   sync.Mutex
	log  bytes.Buffer
}

func (r *replica) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(line)
}

func (r *replica) logged(text string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Count(r.log.String(), text)
}

func start(t *testing.T, rdb redis.UniversalClient, all ...routes.Route) *replica {
	t.Helper()
	r := new(replica)
	router := routes.New(client.New(rdb), routes.Options{Logger: zerolog.New(r).Level(zerolog.InfoLevel)})
	for _, route := range all {
		require.NoError(t, router.Add(route))
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, router.Run(ctx)) })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	return r
}

func toBoard(key string) []event.Target { return []event.Target{{Aggregate: "board", Key: key}} }

// byID sends the field id of the stream "app" to the aggregate "board".
var byID = routes.Route{Name: "ids", Source: routes.Stream("app"), Invalidate: toBoard("{id}")}

func add(t *testing.T, rdb redis.UniversalClient, pairs ...string) string {
	t.Helper()
	id, err := rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: "app", Values: pairs}).Result()
	require.NoError(t, err)
	return id
}

func emitted(t *testing.T, rdb redis.UniversalClient, aggregate string) (invs []event.Invalidation) {
	t.Helper()
	entries, err := rdb.XRange(t.Context(), "settle:{"+aggregate+"}:events", "-", "+").Result()
	require.NoError(t, err)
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

// awaitKeys waits for exactly these keys, each at least once.
func awaitKeys(t *testing.T, rdb redis.UniversalClient, aggregate string, want ...string) {
	t.Helper()
	var keys []string
	testenv.Until(t, "the keys are invalidated", func() bool {
		keys = nil
		for _, inv := range emitted(t, rdb, aggregate) {
			if !inv.All {
				keys = append(keys, inv.Key)
			}
		}
		keys = slices.Compact(slices.Sorted(slices.Values(keys)))
		return len(keys) >= len(want)
	})
	require.ElementsMatch(t, want, keys)
}

// awaitDrained waits until every group has acknowledged the whole stream "app".
func awaitDrained(t *testing.T, rdb redis.UniversalClient, groups int) {
	t.Helper()
	testenv.Until(t, "the stream is drained", func() bool {
		all := rdb.XInfoGroups(t.Context(), "app").Val()
		return len(all) == groups && !slices.ContainsFunc(all, func(g redis.XInfoGroup) bool { return g.Lag+g.Pending != 0 })
	})
}

func awaitFeed(t *testing.T, rdb redis.UniversalClient, done func(fleet.Feed) bool) {
	t.Helper()
	testenv.Until(t, "the route reports", func() bool {
		feeds, err := fleet.Feeds(t.Context(), store.New(rdb, "settle"))
		require.NoError(t, err)
		return slices.ContainsFunc(feeds, done)
	})
}

// rejections returns the text of each entry in an aggregate's rejected stream.
func rejections(t *testing.T, rdb redis.UniversalClient, aggregate string) (texts []string) {
	t.Helper()
	entries, err := rdb.XRange(t.Context(), "settle:{"+aggregate+"}:rejected", "-", "+").Result()
	require.NoError(t, err)
	for _, entry := range entries {
		texts = append(texts, fmt.Sprint(entry.Values))
	}
	return texts
}
