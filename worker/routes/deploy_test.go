package routes_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

var toBoardAndTotals = routes.Route{
	Name: byID.Name, Source: byID.Source,
	Invalidate: []event.Target{{Aggregate: "board", Key: "{id}"}, {Aggregate: "totals", Key: "{id}"}},
}

func TestATargetThatAnOldReplicaLackedIsInvalidatedOnceThatHasGone(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	old := start(t, rdb, byID)
	add(t, rdb, "id", "1")
	awaitDrained(t, rdb, 1)
	start(t, rdb, toBoardAndTotals)
	old.stop()
	testenv.Until(t, "the new target gets all", func() bool {
		return slices.ContainsFunc(emitted(t, rdb, "totals"), func(inv event.Invalidation) bool { return inv.All })
	})
}

func TestAnEditedRouteOnATopicIsMadeGoodThoughItHasNoName(t *testing.T) {
	t.Parallel()
	rdb, topic := testenv.StartRedis(t).Client(), routes.Topic(gochannel.NewGoChannel(gochannel.Config{}, nil), "app")
	require.NoError(t, rdb.Set(t.Context(), "settle:{broken}:events", "not a stream", 0).Err())
	old := start(t, rdb, routes.Route{Source: topic, Invalidate: []event.Target{{Aggregate: "broken"}}})
	awaitFeed(t, rdb, func(fleet.Feed) bool { return true })
	edited := start(t, rdb, routes.Route{Source: topic, Invalidate: toBoard("{id}")})
	old.stop()
	testenv.Until(t, "it is done, though an old target refuses", func() bool { return edited.logged("route changed") == 1 })
	require.Equal(t, []event.Invalidation{{Aggregate: "board", All: true, Reason: "definition changed"}}, emitted(t, rdb, "board"))
}

func TestAnEditedRouteWithNoNameRetiresItsOldSelfAndNoOther(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	dependencies := func() int64 { return rdb.HLen(t.Context(), "settle:{@fleet}:leads").Val() }
	old := start(t, rdb,
		routes.Route{Source: byID.Source, Invalidate: toBoard("{id}")},
		routes.Route{Source: byID.Source, Invalidate: []event.Target{{Aggregate: "totals", Key: "{id}"}}},
		routes.Route{Source: routes.Stream("other"), Invalidate: toBoard("{id}")})
	testenv.Until(t, "they are known", func() bool { return dependencies() == 3 })
	edited := start(t, rdb, routes.Route{Source: byID.Source, Invalidate: toBoard("{team}")})
	old.stop()
	testenv.Until(t, "the old self is retired", func() bool { return edited.logged("route changed") == 1 })
	require.EqualValues(t, 3, dependencies())
	require.Equal(t, []event.Invalidation{{Aggregate: "board", All: true, Reason: "a feed was retired"}}, emitted(t, rdb, "board"))
}

func TestATargetWhoseStreamIsRefusedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	const broken = "settle:{board}:events"
	rdb := testenv.StartRedis(t).Client()
	require.NoError(t, rdb.Set(t.Context(), broken, "not a stream", 0).Err())
	start(t, rdb, toBoardAndTotals)
	ids := strings.Fields("0 1 2 3 4 5 6 7 8 9")
	for _, id := range ids {
		add(t, rdb, "id", id)
	}
	awaitDrained(t, rdb, 1)
	require.Len(t, emitted(t, rdb, "totals"), len(ids), "each once")
	awaitFeed(t, rdb, func(f fleet.Feed) bool { return strings.Contains(f.Error, "WRONGTYPE") })

	require.NoError(t, rdb.Del(t.Context(), broken).Err())
	awaitKeys(t, rdb, "board", ids...)
}
