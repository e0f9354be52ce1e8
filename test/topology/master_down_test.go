package topology

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/testenv"
)

func TestAMasterThatIsDownHoldsUpOnlyItsOwnAggregates(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 0, "--cluster-require-full-coverage", "no", "--appendonly", "yes")
	rdb, db, ctx := cluster.Client(), testenv.SQLite(t), t.Context()

	// One aggregate has a master to itself. All else lives with the fleet's own keys.
	spared, lost := cluster.Master("settle:{@fleet}:format"), "lost"
	for cluster.Master(eventsKey(lost)) == spared {
		lost += "_"
	}
	onSpared := func(name string) string {
		for cluster.Master(eventsKey(name)) != spared {
			name += "_"
		}
		return name
	}
	source, well := onSpared("source"), onSpared("well")
	stream := "{" + source + "}:app"

	table, err := install.TableSQL(db.Dialect)
	require.NoError(t, err)
	db.MustExec(table)
	app := newSource(t)
	testenv.StartDaemon(t, cluster.URL(), fmt.Sprintf(`
databases: {main: '%[1]s'}
outbox: [{database: main}]
aggregates:
  %[3]s: {debounce: 0, http: {url: '%[2]s/source/{key}'}, on_change: &both [{aggregate: %[4]s, key: '{key}'}, {aggregate: %[5]s, key: '{key}'}]}
  %[4]s: {debounce: 0, http: {url: '%[2]s/copy/{key}'}}
  %[5]s: {debounce: 0, http: {url: '%[2]s/copy/{key}'}}
routes: [{stream: '%[6]s', invalidate: *both}]
`, db.URL, app.url, source, lost, well, stream), cluster.Env()...)

	down := cluster.Master(eventsKey(lost))
	down.Kill()
	var keys []string
	awaitBuilt := func(aggregate string) {
		for _, key := range keys {
			testenv.Until(t, aggregate+"/"+key+" is built", func() bool { return rdb.Exists(ctx, "settle:{"+aggregate+"}:value:"+key).Val() == 1 })
		}
	}
	for i := range 6 {
		n := strconv.Itoa(i)
		keys = append(keys, "row"+n, "message"+n, "change"+n)
		db.MustExec("insert into settle_outbox (aggregate, event_key) values ($1, $3), ($2, $3)", lost, well, "row"+n)
		require.NoError(t, rdb.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []string{"key", "message" + n}}).Err())
		require.NoError(t, rdb.XAdd(ctx, &redis.XAddArgs{Stream: eventsKey(source), Values: []string{"key", "change" + n}}).Err())
		awaitBuilt(well)
	}
	down.Start()
	awaitBuilt(lost)
}
