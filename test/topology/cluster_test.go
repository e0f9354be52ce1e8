package topology

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func TestTwoHundredAggregatesSpreadOverAClusterAndAllRebuild(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 0)
	var names []string
	for i := range 200 {
		names = append(names, fmt.Sprint("board-", i))
	}
	app := newSource(t, names...)
	daemon := testenv.StartDaemon(t, cluster.URL(), app.settleYAML(), cluster.Env()...)

	for _, name := range names {
		app.change(name, "1")
		require.Equal(t, http.StatusAccepted, post(t, daemon, name, "1"))
	}
	app.requireFresh(t, cluster.Client())

	for _, master := range cluster.Masters() {
		streams, err := master.Client().Keys(t.Context(), eventsKey("*")).Result()
		require.NoError(t, err)
		require.InDelta(t, len(names)/3, len(streams), 20, "aggregates on %s", master.Addr)
	}
	status := mustSettle(t, cluster.Env(), "status", "--json")
	for _, name := range names {
		require.Contains(t, status, `"`+name+`"`)
	}
}

func TestOnChangeCrossesFromOneMasterToAnother(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 0)
	require.NotEqual(t, cluster.Master(eventsKey("a")).Addr, cluster.Master(eventsKey("b")).Addr)
	app := newSource(t, "a", "b")
	daemon := testenv.StartDaemon(t, cluster.URL(), fmt.Sprintf(`
aggregates:
  a: {debounce: 0, http: {url: '%[1]s/a/{key}'}, on_change: [{aggregate: b, key: '{key}'}]}
  b: {debounce: 0, http: {url: '%[1]s/b/{key}'}}
`, app.url), cluster.Env()...)

	app.change("a", "1")
	app.change("b", "1")
	require.Equal(t, http.StatusAccepted, post(t, daemon, "a", "1"))
	testenv.Until(t, "both are rebuilt", func() bool { return app.rebuilds.Load() == 2 })
	app.requireFresh(t, cluster.Client())
}

func TestSlotMigrationUnderLoadLosesNothing(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 0)
	app := newSource(t, "a", "b")
	for range 2 {
		testenv.StartDaemon(t, cluster.URL(), app.settleYAML(), append(cluster.Env(), "SETTLE_LEASE=2s")...)
	}
	stop := app.startLoad(t, client.New(cluster.Client()))

	// Around the ring and home again, so that every master gives and takes.
	for range 3 {
		for _, name := range app.aggregates {
			app.awaitRebuilds(t, 50)
			before := cluster.Master(eventsKey(name))
			cluster.MigrateSlot(eventsKey(name))
			require.NotEqual(t, before.Addr, cluster.Master(eventsKey(name)).Addr)
		}
	}
	app.awaitRebuilds(t, 50)
	stop()
	app.requireFresh(t, cluster.Client())
}
