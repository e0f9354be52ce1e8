package routes_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

func addIDs(t *testing.T, rdb redis.UniversalClient, from, to int) (ids []string) {
	t.Helper()
	for i := from; i < to; i++ {
		ids = append(ids, strconv.Itoa(i))
		add(t, rdb, "id", strconv.Itoa(i))
	}
	return ids
}

func TestEachRouteOnAStreamSeesEveryMessage(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	var both []routes.Route
	for _, aggregate := range []string{"board", "timeline"} {
		both = append(both, routes.Route{Source: routes.Stream("app"), Invalidate: []event.Target{{Aggregate: aggregate, Key: "{id}"}}})
	}
	start(t, rdb, both[0], both[1])
	start(t, rdb, both[1], both[0])
	ids := addIDs(t, rdb, 0, 200)

	awaitDrained(t, rdb, 2)
	awaitKeys(t, rdb, "board", ids...)
	awaitKeys(t, rdb, "timeline", ids...)
	require.Less(t, len(emitted(t, rdb, "board")), 2*len(ids), "replicas share the work")
}

func TestGroupOfAnUnnamedRouteNeverChanges(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	start(t, rdb, routes.Route{Source: routes.Stream("app"), When: map[string][]string{"reason": {"b", "a"}}, Invalidate: toBoard("{id}")})
	awaitDrained(t, rdb, 1)
	require.Equal(t, "settle:app-14521d0b", rdb.XInfoGroups(t.Context(), "app").Val()[0].Name)
}

func TestDeadReplicasMessagesAreTakenOver(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	ids := addIDs(t, rdb, 0, 20)
	require.NoError(t, rdb.XGroupCreate(t.Context(), "app", "settle:ids", "0").Err())
	require.NoError(t, rdb.XReadGroup(t.Context(), &redis.XReadGroupArgs{Group: "settle:ids", Consumer: "dead", Streams: []string{"app", ">"}}).Err())

	start(t, rdb, byID)
	awaitKeys(t, rdb, "board", ids...)
	awaitDrained(t, rdb, 1)
}

func TestRouteHealsAfterItsGroupIsLost(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	start(t, rdb, byID)
	ids := addIDs(t, rdb, 0, 1)
	for _, command := range [][]any{{"XGROUP", "DESTROY", "app", "settle:ids"}, {"DEL", "app"}} {
		awaitKeys(t, rdb, "board", ids...)
		require.NoError(t, rdb.Do(t.Context(), command...).Err())
		ids = append(ids, addIDs(t, rdb, len(ids), len(ids)+1)...)
	}
	awaitKeys(t, rdb, "board", ids...)
}

func TestRedisOutageLosesNothingAndIsLoggedOnce(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	rdb := server.Client()
	_, err := rdb.Pipelined(t.Context(), func(pipe redis.Pipeliner) error {
		for i := range 300 {
			pipe.XAdd(t.Context(), &redis.XAddArgs{Stream: "app", Values: []any{"id", i}})
		}
		return nil
	})
	require.NoError(t, err)
	r := start(t, server.Client(), byID)
	testenv.Until(t, "messages flow", func() bool { return len(emitted(t, rdb, "board")) > 0 })

	server.Kill()
	testenv.Until(t, "the outage is logged", func() bool { return r.logged("route stalled") > 0 })
	time.Sleep(1500 * time.Millisecond) // the length of the outage: several retries
	server.Start()

	awaitDrained(t, rdb, 1)
	var ids []string
	for i := range 300 {
		ids = append(ids, strconv.Itoa(i))
	}
	awaitKeys(t, rdb, "board", ids...)
	testenv.Until(t, "its end is logged", func() bool { return r.logged("route flows again") > 0 })
	require.Equal(t, 2, r.logged("\n"))
}

func TestRefusedMessagesWaitAndTheLagShows(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	require.NoError(t, rdb.Set(t.Context(), "settle:{board}:events", "in the way", 0).Err())
	ids := addIDs(t, rdb, 0, 30)
	first := start(t, rdb, byID)
	awaitFeed(t, rdb, func(f fleet.Feed) bool {
		return f.Kind == "route" && f.Name == "ids" && f.Lag == 30 && f.OldestWait > time.Second && f.Error != ""
	})
	require.Equal(t, 1, first.logged("WRONGTYPE"))

	first.stop() // with messages in hand, which must stay pending
	require.NoError(t, rdb.Del(t.Context(), "settle:{board}:events").Err())
	start(t, rdb, byID)
	awaitKeys(t, rdb, "board", ids...)
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return f.Lag == 0 && f.OldestWait == 0 && f.Error == "" })
}

func TestBlockedReadsLeaveTheCallersPoolFree(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, PoolSize: 1, PoolTimeout: time.Second, MaxRetries: -1})
	t.Cleanup(func() { _ = rdb.Close() })
	start(t, rdb, byID)
	observer := server.Client()
	testenv.Until(t, "more reads block than the pool could hold", func() bool {
		return observer.InfoMap(t.Context(), "clients").Item("Clients", "blocked_clients") == "4"
	})
	awaitKeys(t, rdb, "board", addIDs(t, rdb, 0, 3)...)
}

func TestStreamRouteRunsOnTheEmbeddedRedis(t *testing.T) {
	t.Parallel()
	rdb := testenv.Embedded(t)
	r := start(t, rdb, byID)
	awaitKeys(t, rdb, "board", addIDs(t, rdb, 0, 10)...)
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return f.Lag == 0 && f.Error == "" })
	require.Zero(t, r.logged("\n"))
}

func TestStopLeavesNoGoroutineOrConsumerAndAnOpenClient(t *testing.T) {
	type wrapped struct{ redis.UniversalClient }
	rdb := testenv.StartRedis(t).Client()
	require.NoError(t, rdb.Ping(t.Context()).Err())
	before := goleak.IgnoreCurrent()
	for i, given := range []redis.UniversalClient{rdb, wrapped{rdb}} {
		r := start(t, given, byID, routes.Route{Source: routes.Channel("app"), Invalidate: toBoard("{id}")})
		addIDs(t, rdb, i, i+1)
		awaitDrained(t, rdb, 1)
		r.stop()
		consumers, err := rdb.XInfoConsumers(t.Context(), "app", "settle:ids").Result()
		require.NoError(t, err)
		if i == 0 { // a borrowed client's last read may still be blocked
			require.Empty(t, consumers)
		}
		testenv.Until(t, "its goroutines end", func() bool { return goleak.Find(before) == nil })
	}
}
