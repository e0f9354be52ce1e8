package ops_test

import (
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const manyKeys = 200_000

// fill invalidates manyKeys keys of "board", in steps that each pass once reached holds.
func (f fleet) fill(reached func(a ops.Aggregate, keys int64) bool) {
	var sent int64
	for keys := range slices.Chunk(numbered(0, manyKeys), 10_000) {
		f.emit("board", keys...)
		sent += int64(len(keys))
		f.awaitCounts(func(a ops.Aggregate) bool { return reached(a, sent) })
	}
}

func BenchmarkStatusWith200000KeysPending(b *testing.B) {
	f := newFleet(b, testenv.StartRedis(b).Client())
	f.board(succeed, worker.Debounce(time.Hour))
	f.fill(func(a ops.Aggregate, keys int64) bool { return a.Pending == keys })

	var slowest time.Duration
	for b.Loop() {
		start := time.Now()
		_, err := f.Status(b.Context())
		slowest = max(slowest, time.Since(start))
		require.NoError(b, err)
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}

// Redis counts each command inside a script too.
func BenchmarkIdleWorkerWith200Aggregates(b *testing.B) {
	const settling, window = 5 * time.Second, time.Minute
	rdb := testenv.StartRedis(b).Client()
	newFleet(b, rdb).run(worker.Options{}, func(w *worker.Worker) {
		for i := range 200 {
			w.Handle(fmt.Sprint("aggregate", i), succeed)
		}
	})
	processed := func() float64 {
		n, err := strconv.ParseFloat(rdb.InfoMap(b.Context(), "stats").Item("Stats", "total_commands_processed"), 64)
		require.NoError(b, err)
		return n
	}
	time.Sleep(settling)

	before := processed()
	for b.Loop() {
		time.Sleep(window)
	}
	b.ReportMetric((processed()-before)/b.Elapsed().Seconds(), "commands/s")
	b.ReportMetric(0, "ns/op")
}

// The slow log holds wall time, so a busy machine inflates slowest-ms.
func BenchmarkAllOver200000Keys(b *testing.B) {
	rdb := testenv.StartRedis(b, "--slowlog-log-slower-than", "-1", "--slowlog-max-len", "100000").Client()
	f := newFleet(b, rdb)
	f.board(succeed, worker.Debounce(0))
	f.fill(func(a ops.Aggregate, keys int64) bool { return a.RebuildsTotal == keys })
	require.NoError(b, rdb.ConfigSet(b.Context(), "slowlog-log-slower-than", "1000").Err())

	rebuilds := int64(manyKeys)
	for b.Loop() {
		_, err := delivery.Emit(b.Context(), f.store, []event.Invalidation{{Aggregate: "board", All: true}}, 0)
		require.NoError(b, err)
		for range manyKeys / 10_000 {
			rebuilds += 10_000
			f.awaitCounts(func(a ops.Aggregate) bool { return a.RebuildsTotal >= rebuilds })
		}
	}

	slow, err := rdb.SlowLogGet(b.Context(), -1).Result()
	require.NoError(b, err)
	var slowest time.Duration
	var late float64
	for _, entry := range slow {
		slowest = max(slowest, entry.Duration)
		if entry.Duration > 20*time.Millisecond {
			late++
			b.Logf("%v: %.60q", entry.Duration, entry.Args[:min(len(entry.Args), 3)])
		}
	}
	b.ReportMetric(late, "over-20ms")
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
