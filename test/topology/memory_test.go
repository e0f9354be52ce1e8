package topology

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// BenchmarkRedisMemory measures the figures in docs/operations.md.
func BenchmarkRedisMemory(b *testing.B) {
	const aggregate, keys, valueSize = "leaderboard", 50_000, 100
	ctx, rdb := b.Context(), testenv.StartRedis(b).Client()
	redisStore := store.New(rdb, "settle")
	until := func(what string, done func(queue.Stats) bool) {
		testenv.Until(b, what, func() bool {
			stats, err := queue.Of(redisStore, aggregate).Stats(ctx)
			return err == nil && done(stats)
		})
	}
	// used leaves out the buffers of connections.
	used := func() float64 {
		info := redis.NewInfoCmd(ctx, "info", "memory")
		require.NoError(b, rdb.Process(ctx, info))
		all, err := strconv.ParseFloat(info.Item("Memory", "used_memory"), 64)
		require.NoError(b, err)
		clients, err := strconv.ParseFloat(info.Item("Memory", "mem_clients_normal"), 64)
		require.NoError(b, err)
		return all - clients
	}
	require.NoError(b, queue.Of(redisStore, aggregate).Pause(ctx, true))
	empty := used()

	var invs []event.Invalidation
	for i := range keys {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, Key: fmt.Sprintf("%08d", i)})
	}
	for i := 0; i < keys; i += 1000 {
		_, err := delivery.Emit(ctx, redisStore, invs[i:i+1000], 0)
		require.NoError(b, err)
	}
	b.ReportMetric((used()-empty)/keys, "B/unread-event")

	w, err := worker.New(rdb, worker.Options{})
	require.NoError(b, err)
	w.Handle(aggregate, handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) {
		return handlers.Result{Data: make([]byte, valueSize), ContentType: "application/json"}, nil
	}), worker.Debounce(time.Millisecond))
	ended := make(chan error, 1)
	go func() { ended <- w.Run(ctx) }()
	b.Cleanup(func() { require.NoError(b, <-ended) })

	until("all keys are pending", func(s queue.Stats) bool { return s.Pending == keys })
	testenv.Until(b, "the events are trimmed", func() bool { return rdb.XLen(ctx, eventsKey(aggregate)).Val() < keys/100 })
	b.ReportMetric((used()-empty)/keys, "B/pending-key")

	require.NoError(b, queue.Of(redisStore, aggregate).Pause(ctx, false))
	until("all keys are stored", func(s queue.Stats) bool { return s.Pending == 0 })
	testenv.Until(b, "the notifications are trimmed", func() bool { return rdb.XLen(ctx, "settle:{"+aggregate+"}:rebuilt").Val() <= 10_100 })
	full := used()
	require.NoError(b, rdb.XTrimMaxLen(ctx, "settle:{"+aggregate+"}:rebuilt", 0).Err()) // Valkey's DEL frees later
	b.ReportMetric((used()-empty)/keys-valueSize, "B/stored-key")
	b.ReportMetric((full-used())/1e6, "MB/notifications")
	b.ReportMetric(0, "ns/op")
}
