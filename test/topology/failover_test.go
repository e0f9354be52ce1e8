package topology

import (
	"net/http"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

var waitForOneReplica = []string{"SETTLE_WAIT_REPLICAS=1", "SETTLE_LEASE=2s"}

func TestWorkersCarryOnThroughASentinelFailover(t *testing.T) {
	t.Parallel()
	group := testenv.StartSentinel(t)
	failOverUnderLoad(t, group.URL(), group.Env(), group.Client(), group.Failover)
}

func TestWorkersCarryOnThroughAClusterFailover(t *testing.T) {
	t.Parallel()
	// Two each, so that the promoted replica has one of its own to wait for.
	cluster := testenv.StartCluster(t, 2)
	failOverUnderLoad(t, cluster.URL(), cluster.Env(), cluster.Client(), func() { cluster.Failover(eventsKey("board")) })
}

func failOverUnderLoad(t *testing.T, url string, env []string, rdb redis.UniversalClient, failOver func()) {
	app := newSource(t, "board")
	var daemons []*testenv.Daemon
	for range 2 {
		daemons = append(daemons, testenv.StartDaemon(t, url, app.settleYAML(), slices.Concat(env, waitForOneReplica)...))
	}
	stop := app.startLoad(t, client.New(rdb, client.WaitReplicas(1)))
	app.awaitRebuilds(t, 50)
	failOver()
	app.awaitRebuilds(t, 50)
	stop()

	for _, daemon := range daemons {
		daemon.AwaitReady()
		app.change("board", "hot")
		// A daemon that was idle may not know the new master yet, and then asks to be tried again.
		testenv.Until(t, "the daemon takes an invalidation", func() bool { return post(t, daemon, "board", "hot") == http.StatusAccepted })
	}
	app.requireFresh(t, rdb)
}

func TestAnInvalidationThatTooFewReplicasHoldIsRefused(t *testing.T) {
	t.Parallel()
	group := testenv.StartSentinel(t)
	env := append(group.Env(), "SETTLE_WAIT_REPLICAS=2")
	daemon := testenv.StartDaemon(t, group.URL(), newSource(t, "board").settleYAML(), env...)
	require.Equal(t, http.StatusAccepted, post(t, daemon, "board", "1"))

	group.Replicas()[0].Kill()
	require.Equal(t, http.StatusServiceUnavailable, post(t, daemon, "board", "1"))
	out, err := settle(t, env, "emit", "board", "1")
	require.Error(t, err)
	require.Contains(t, out, "replica")

	_, err = client.New(group.Client(), client.WaitReplicas(2)).Invalidate(t.Context(), "board", "1")
	require.ErrorIs(t, err, client.ErrNotReplicated)
	_, err = client.New(group.Client(), client.WaitReplicas(1)).Invalidate(t.Context(), "board", "1")
	require.NoError(t, err)
}

func TestOnAClusterOnlyTheReplicasOfTheAggregatesMasterCount(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 1)
	require.NotEqual(t, cluster.Master(eventsKey("a")).Addr, cluster.Master(eventsKey("b")).Addr)
	c := client.New(cluster.Client(), client.WaitReplicas(1))
	_, err := c.Invalidate(t.Context(), "a", "1")
	require.NoError(t, err)

	cluster.Replicas(eventsKey("a"))[0].Kill()
	_, err = c.Invalidate(t.Context(), "a", "1")
	require.ErrorIs(t, err, client.ErrNotReplicated)
	for range 10 { // a WAIT sent to a random master would fail one time in three
		_, err = c.Invalidate(t.Context(), "b", "1")
		require.NoError(t, err)
	}
}
