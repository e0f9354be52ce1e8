package ops_test

import (
	"context"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// A fleet is the Fleet under test, with the means to put it into a state.
type fleet struct {
	ops.Fleet
	tb    testing.TB
	rdb   redis.UniversalClient
	store *store.Store
}

func newFleet(tb testing.TB, rdb redis.UniversalClient) fleet {
	s := store.New(rdb, "")
	return fleet{ops.New(s), tb, rdb, s}
}

// run starts a worker, and waits until it is ready.
func (f fleet) run(options worker.Options, handle func(*worker.Worker)) (stop func()) {
	f.tb.Helper()
	w, err := worker.New(f.rdb, options)
	require.NoError(f.tb, err)
	handle(w)
	ctx, cancel := context.WithCancel(f.tb.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(f.tb, w.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	f.tb.Cleanup(stop)
	testenv.Until(f.tb, "the worker is ready", func() bool { return w.Ready() == nil })
	return stop
}

// board starts a worker whose one aggregate is "board".
func (f fleet) board(handler handlers.Handler, policies ...worker.Policy) (stop func()) {
	f.tb.Helper()
	return f.run(worker.Options{}, func(w *worker.Worker) { w.Handle("board", handler, policies...) })
}

func (f fleet) emit(aggregate string, keys ...string) {
	f.tb.Helper()
	invs := make([]event.Invalidation, len(keys))
	for i, key := range keys {
		invs[i] = event.Invalidation{Aggregate: aggregate, Key: key, Reason: "solve"}
	}
	_, err := delivery.Emit(f.tb.Context(), f.store, invs, 0)
	require.NoError(f.tb, err)
}

// await waits until a key of "board" is in a state.
func (f fleet) await(key string, state ops.State) (found ops.Inspection) {
	f.tb.Helper()
	testenv.Until(f.tb, "the key is "+string(state), func() bool {
		var err error
		found, err = f.Inspect(f.tb.Context(), "board", key)
		require.NoError(f.tb, err)
		return found.State == state
	})
	return found
}

// awaitCounts waits until the first aggregate's counts satisfy done.
func (f fleet) awaitCounts(done func(ops.Aggregate) bool) (status ops.Status) {
	f.tb.Helper()
	testenv.Until(f.tb, "the counts are reached", func() bool {
		var err error
		status, err = f.Status(f.tb.Context())
		require.NoError(f.tb, err)
		return done(status.Aggregates[0])
	})
	return status
}

func (f fleet) pause(paused bool) {
	f.tb.Helper()
	_, err := f.SetPaused(f.tb.Context(), "board", paused)
	require.NoError(f.tb, err)
}

var succeed = handlers.JSON(func(_ context.Context, req handlers.Request) (string, error) { return req.Key, nil })

func fail(err error) handlers.Handler {
	return handlers.JSON(func(context.Context, handlers.Request) (string, error) { return "", err })
}

// hold returns a handler that succeeds once release is closed.
func hold(release <-chan struct{}) handlers.Handler {
	return handlers.JSON(func(context.Context, handlers.Request) (string, error) {
		<-release
		return "late", nil
	})
}
