package client_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const board = "board"

var errSource = errors.New("the database is down")

// An app has a source, a number, of which every key of "board" is a copy.
type app struct {
	testing.TB
	*client.Client
	rdb      *redis.Client
	source   atomic.Int64
	rebuilds atomic.Int64
	broken   atomic.Bool
	gate     atomic.Pointer[chan struct{}] // while set, rebuilds wait after reading the source
}

func newApp(tb testing.TB, rdb *redis.Client) *app {
	return &app{TB: tb, Client: client.New(rdb), rdb: rdb}
}

func onBoth(t *testing.T, test func(a *app)) {
	t.Parallel()
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) { test(newApp(t, rdb)) })
}

func inBubble(t *testing.T, test func(a *app)) {
	t.Parallel()
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) { test(newApp(t, rdb)) })
}

func (a *app) load(ctx context.Context, req handlers.Request) (int64, error) {
	value, gate := a.source.Load(), a.gate.Load()
	if a.rebuilds.Add(1); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
		}
	}
	switch {
	case req.Key == "absent":
		return 0, handlers.ErrAbsent
	case a.broken.Load():
		return 0, errSource
	}
	return value, nil
}

// hold makes rebuilds wait until release.
func (a *app) hold() (release func()) {
	gate := make(chan struct{})
	a.gate.Store(&gate)
	return func() {
		a.gate.Store(nil)
		close(gate)
	}
}

// work runs a worker, with no debounce unless policies give one.
func (a *app) work(policies ...worker.Policy) {
	a.Helper()
	w, err := worker.New(a.rdb, worker.Options{ShutdownGrace: -1})
	require.NoError(a, err)
	w.Handle(board, handlers.JSON(a.load), append([]worker.Policy{worker.Debounce(0)}, policies...)...)
	done := make(chan error, 1)
	go func() { done <- w.Run(a.Context()) }()
	a.Cleanup(func() { require.NoError(a, testenv.Receive(a, done)) })
	testenv.Until(a, "the worker is ready", func() bool { return w.Ready() == nil })
}

// change raises the source, and invalidates a key.
func (a *app) change(key string) event.Receipt {
	a.Helper()
	a.source.Add(1)
	receipt, err := a.Invalidate(a.Context(), board, key)
	require.NoError(a, err)
	return receipt
}

func (a *app) read(key string, opts ...client.GetOption) int64 {
	a.Helper()
	ctx, cancel := context.WithTimeout(a.Context(), testenv.Patience)
	defer cancel()
	value, err := client.GetJSON[int64](ctx, a.Client, board, key, opts...)
	require.NoError(a, err)
	return value
}

func (a *app) awaitStats(what string, done func(queue.Stats) bool) {
	a.Helper()
	testenv.Until(a, what, func() bool {
		stats, err := queue.Of(store.New(a.rdb, ""), board).Stats(a.Context())
		return err == nil && done(stats)
	})
}

// changeKeys changes the keys 0 to n-1, and waits until they are rebuilt.
func (a *app) changeKeys(n int) {
	a.Helper()
	a.source.Add(1)
	invs := make([]event.Invalidation, n)
	for i := range invs {
		invs[i] = event.Invalidation{Aggregate: board, Key: strconv.Itoa(i)}
	}
	_, err := a.Emit(a.Context(), invs...)
	require.NoError(a, err)
	a.awaitStats("all is rebuilt", func(s queue.Stats) bool { return s.Backlog+s.Pending == 0 })
}

// trips counts a client's round trips.
type trips struct{ atomic.Int64 }

func (*trips) DialHook(next redis.DialHook) redis.DialHook { return next }

func (t *trips) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error { t.Add(1); return next(ctx, cmd) }
}

func (t *trips) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error { t.Add(1); return next(ctx, cmds) }
}
