package follow_test

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client/audit"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/testenv"
)

func TestAuditFindsEachOmissionAmongHonestWrites(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table sales as select i as shop, 0 as cents, 0 as tip from generate_series(1, 10000) i; create index on sales (shop)", `
aggregates:
  a:
    warm: {database: main, query: select shop from sales}
    sql: {database: main, result: row, batch: {key: shop}, args: ['{keys}'], query: "select * from sales where shop = any($1)"}
outbox: [{database: main, triggers: [{table: sales, columns: [cents], invalidate: [{aggregate: a, key: '{shop}'}]}]}]`).install()
	s.db.MustExec("delete from settle_outbox")
	s.start()
	s.start()
	testenv.Until(t, "all are warm", func() bool { return s.status().Aggregates[0].Keys == 10000 })
	s.wait()
	require.EqualValues(t, 10000, s.rebuilds(), "once for the fleet")
	s.db.MustExec("update sales set tip = 1 where shop % 1000 = 0") // which the trigger does not watch

	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for wake.Sleep(ctx, 20*time.Millisecond) {
			s.db.MustExec("update sales set cents = cents + 1 where shop between $1 and $1 + 4 and shop % 1000 <> 0", rand.IntN(10000))
		}
	})
	stdout, stderr, err := s.settle("audit", "a", "--sample", "10000", "--grace", "1ms", "--json")
	stop()
	writer.Wait()
	require.EqualError(t, err, "exit status 1", stderr)
	var report audit.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report), stderr)
	require.Len(t, report.Wrong, 10)
	for _, wrong := range report.Wrong {
		require.Regexp(t, "000$", wrong.Key)
		require.Equal(t, "$.tip: stored 0, source 1", wrong.Differs)
	}
	require.Empty(t, report.Unstable)
	require.Equal(t, 10000, report.Checked)
	require.EqualValues(t, 10, s.status().Aggregates[0].Audit.Results["wrong"])
}
