package topology

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func TestScalingFromOneToEightAndBackLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := server.Client()
	redisStore := store.New(rdb, "settle")
	app := newSource(t, "a", "b")
	start := func(grace string) *testenv.Daemon {
		// The lease outlasts the test: a key that had to wait for one would never settle.
		return testenv.StartDaemon(t, server.URL(), app.settleYAML(), "SETTLE_LEASE=10m", "SETTLE_SHUTDOWN_GRACE="+grace)
	}
	fleet := []*testenv.Daemon{start("25s")}
	stop := app.startLoad(t, client.New(rdb))

	// Some have time to finish their rebuilds, and some must hand them back.
	for _, grace := range []string{"1ms", "25s", "1ms", "25s", "1ms", "1ms", "25s"} {
		app.awaitRebuilds(t, 20)
		fleet = append(fleet, start(grace))
	}
	app.awaitRebuilds(t, 100)
	workers, err := registry.Workers(t.Context(), redisStore)
	require.NoError(t, err)
	require.Len(t, workers, 8)

	// Three at once, the first among them, and then one by one.
	for _, daemon := range fleet[:3] {
		daemon.Signal(syscall.SIGTERM)
	}
	for _, daemon := range fleet[:3] {
		require.Zero(t, daemon.Wait())
	}
	for _, daemon := range fleet[3:7] {
		app.awaitRebuilds(t, 20)
		daemon.Stop()
	}

	workers, err = registry.Workers(t.Context(), redisStore)
	require.NoError(t, err)
	require.Len(t, workers, 1)
	require.Equal(t, fleet[7].Process().Pid, workers[0].PID)
	app.awaitRebuilds(t, 20)
	for _, aggregate := range app.aggregates {
		consumers, err := rdb.XInfoConsumers(t.Context(), eventsKey(aggregate), "settle").Result()
		require.NoError(t, err)
		require.Len(t, consumers, 1, aggregate)
	}
	stop()
	app.requireFresh(t, rdb)
}
