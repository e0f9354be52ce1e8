package routes_test

import (
	"testing"

	"github.com/settle/settle/internal/testenv"
)

func TestStreamRouteFollowsASentinelFailover(t *testing.T) {
	t.Parallel()
	sentinel := testenv.StartSentinel(t)
	rdb := sentinel.Client()
	start(t, rdb, byID)
	awaitDrained(t, rdb, 1)
	sentinel.Failover()
	awaitKeys(t, rdb, "board", addIDs(t, rdb, 0, 20)...)
}

func TestStreamRouteFollowsItsStreamAcrossACluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 0)
	rdb := cluster.Client()
	start(t, rdb, byID)
	ids := addIDs(t, rdb, 0, 20)
	awaitKeys(t, rdb, "board", ids...)
	cluster.MigrateSlot("app")
	awaitKeys(t, rdb, "board", append(ids, addIDs(t, rdb, 20, 40)...)...)
}
