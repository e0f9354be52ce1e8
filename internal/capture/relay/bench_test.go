package relay_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// BenchmarkRelay drains one backlog with a relay and an equal one with a bare
// DELETE … RETURNING loop of the same batch size, which sends its rows nowhere.
// With few keys the relay folds rows; with all keys distinct each costs an XADD.
func BenchmarkRelay(b *testing.B) {
	const rows, batch = 200_000, 5000
	db, rdb := testenv.Postgres(b), testenv.StartRedis(b).Client()
	install(b, db)

	timed := func(keys int, drain func()) time.Duration {
		require.NoError(b, rdb.FlushAll(b.Context()).Err())
		db.MustExec(fmt.Sprintf(`truncate settle_outbox; insert into settle_outbox (aggregate, event_key, reason)
			select 'board', n %% %d, 'solve' from generate_series(1, %d) as n; analyze settle_outbox`, keys, rows))
		start := time.Now()
		drain()
		return time.Since(start)
	}
	bare := func() {
		var (
			id                     int64
			aggregate, key, reason string
		)
		for deleted := 0; deleted < rows; {
			result, err := db.QueryContext(b.Context(), fmt.Sprintf(`delete from settle_outbox
				where ctid = any (array (select ctid from settle_outbox order by id limit %d for update skip locked))
				returning id, aggregate, event_key, reason`, batch))
			require.NoError(b, err)
			for ; err == nil && result.Next(); deleted++ {
				err = result.Scan(&id, &aggregate, &key, &reason)
			}
			require.NoError(b, err)
			require.NoError(b, result.Err())
		}
	}
	relay := func() {
		defer startRelay(b, db, rdb)()
		testenv.Until(b, "the last row is gone", func() bool { return db.Int("select coalesce(max(id), 0) from settle_outbox") == 0 })
	}

	for _, keys := range []int{1000, rows} {
		b.Run(fmt.Sprintf("keys=%d", keys), func(b *testing.B) {
			var bareTime, relayTime time.Duration
			for b.Loop() {
				bareTime += timed(keys, bare)
				relayTime += timed(keys, relay)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(b.N*rows)/bareTime.Seconds(), "bare-rows/s")
			b.ReportMetric(float64(b.N*rows)/relayTime.Seconds(), "relay-rows/s")
			b.ReportMetric(bareTime.Seconds()/relayTime.Seconds(), "relay/bare")
		})
	}
}
