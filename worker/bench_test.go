package worker_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// BenchmarkDrain fills a stream with pipelined XADD, and then times one worker
// from its start until every event is acknowledged and every key is fresh.
func BenchmarkDrain(b *testing.B) {
	const backlog, keys = 300_000, 1000
	rdb := testenv.StartRedis(b).Client()
	var filling, draining time.Duration
	for b.Loop() {
		require.NoError(b, rdb.FlushAll(b.Context()).Err())
		began := time.Now()
		for range backlog / keys {
			pipe := rdb.Pipeline()
			for key := range keys {
				pipe.XAdd(b.Context(), &redis.XAddArgs{Stream: events, Values: []string{"key", strconv.Itoa(key)}})
			}
			_, err := pipe.Exec(b.Context())
			require.NoError(b, err)
		}
		filling += time.Since(began)

		w, err := worker.New(rdb, worker.Options{})
		require.NoError(b, err)
		w.Handle(board, new(counter))
		ctx, stop := context.WithCancel(b.Context())
		began, done := time.Now(), make(chan error, 1)
		go func() { done <- w.Run(ctx) }()
		testenv.Until(b, "the backlog is drained", func() bool {
			stats, err := queue.Of(store.New(rdb, ""), board).Stats(ctx)
			return err == nil && stats.Backlog+stats.Pending == 0
		})
		draining += time.Since(began)
		stop()
		require.NoError(b, <-done)
	}
	b.ReportMetric(float64(backlog*b.N)/draining.Seconds(), "events/s")
	b.ReportMetric(float64(backlog*b.N)/filling.Seconds(), "XADD/s")
	b.ReportMetric(filling.Seconds()/draining.Seconds(), "drain/XADD")
}

// BenchmarkEventBesideIdleAggregates reports Redis's time for one event at a time.
func BenchmarkEventBesideIdleAggregates(b *testing.B) {
	for _, aggregates := range []int{10, 1000} {
		b.Run(strconv.Itoa(aggregates), func(b *testing.B) {
			rdb, marked := testenv.StartRedis(b).Client(), make(chan struct{})
			w, err := worker.New(rdb, worker.Options{Hooks: worker.Hooks{Events: func(string, int, int) { marked <- struct{}{} }}})
			require.NoError(b, err)
			for _, name := range append(numbered("idle", aggregates-1), board) {
				w.Handle(name, new(counter))
			}
			go func() { _ = w.Run(b.Context()) }()
			testenv.Until(b, "the worker is ready", func() bool { return w.Ready() == nil })

			spent := func() (seconds float64) {
				for _, mode := range []string{"used_cpu_sys", "used_cpu_user"} {
					part, _ := strconv.ParseFloat(rdb.InfoMap(b.Context(), "cpu").Item("CPU", mode), 64)
					seconds += part
				}
				return seconds
			}
			before := spent()
			for b.Loop() {
				require.NoError(b, rdb.XAdd(b.Context(), &redis.XAddArgs{Stream: events, Values: []string{"key", "k"}}).Err())
				<-marked
				time.Sleep(2 * time.Millisecond) // or it would count as a flood
			}
			b.ReportMetric((spent()-before)*1e6/float64(b.N), "redis-µs/event")
			b.ReportMetric(0, "ns/op")
		})
	}
}
