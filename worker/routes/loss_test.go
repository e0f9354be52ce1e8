package routes_test

import (
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

// voids has the one route pass a barrier, and then counts the alls that it has sent.
func voids(t *testing.T, rdb redis.UniversalClient) int {
	t.Helper()
	s := store.New(rdb, "")
	asked, _, err := fleet.AskBarrier(t.Context(), s, 0)
	require.NoError(t, err)
	testenv.Until(t, "the route has passed", func() bool {
		paths, err := fleet.ReadPaths(t.Context(), s, fleet.FeedPasses)
		return err == nil && len(paths.All) == 1 && paths.All[0].Pass.Barrier >= asked
	})
	return len(slices.DeleteFunc(emitted(t, rdb, "board"), func(inv event.Invalidation) bool { return !inv.All }))
}

func TestG13OnlyATrimOfUnreadMessagesInvalidatesAll(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	replica := start(t, rdb, byID)
	require.Zero(t, voids(t, rdb))
	for round := range 3 {
		addIDs(t, rdb, 10*round, 10*round+10)
		awaitDrained(t, rdb, 1)
		require.NoError(t, rdb.XTrimMaxLen(t.Context(), "app", 0).Err())
	}
	require.Zero(t, voids(t, rdb))

	replica.stop()
	addIDs(t, rdb, 30, 40)
	require.NoError(t, rdb.XTrimMaxLen(t.Context(), "app", 9).Err())
	start(t, rdb, byID)
	require.Equal(t, 1, voids(t, rdb))
	require.Equal(t, 1, voids(t, rdb))

	require.NoError(t, rdb.Del(t.Context(), "app").Err())
	require.Greater(t, voids(t, rdb), 1)
}

func TestG13ALongBacklogNeitherHidesATrimNorInventsOne(t *testing.T) {
	t.Parallel()
	const tooManyToCount = 21_000
	rdb := testenv.StartRedis(t).Client()
	for lost := range 2 {
		replica := start(t, rdb, byID)
		addIDs(t, rdb, 0, 10)
		awaitDrained(t, rdb, 1)
		require.Zero(t, voids(t, rdb))
		replica.stop()
		addIDs(t, rdb, 0, tooManyToCount)
		require.NoError(t, rdb.XTrimMaxLen(t.Context(), "app", int64(tooManyToCount-lost)).Err())
		replica = start(t, rdb, byID)
		require.Equal(t, lost, voids(t, rdb))
		replica.stop()
	}
}

func TestG13AChannelInvalidatesAllOnlyAfterATimeWithNoSubscriber(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	route := routes.Route{Name: "ids", Source: routes.Channel("app"), Invalidate: toBoard("{payload}")}
	old := start(t, rdb, route)
	require.Zero(t, voids(t, rdb))

	// It asks for one barrier as it starts, and for one once it has subscribed.
	asks, s := make(chan string, 10), store.New(rdb, "")
	asked, _ := fleet.BarrierChannels(s)
	stopListening := wake.NewHub(rdb).Listen(asked, func(number string) { asks <- number })
	testenv.Receive(t, asks)
	next := start(t, rdb, route)
	testenv.Receive(t, asks)
	testenv.Receive(t, asks)
	stopListening()
	require.Zero(t, voids(t, rdb))
	old.stop()
	require.Zero(t, voids(t, rdb))

	next.stop()
	start(t, rdb, route)
	require.Equal(t, 1, voids(t, rdb))
}
