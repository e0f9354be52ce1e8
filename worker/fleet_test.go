package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const (
	board     = "board"
	events    = "settle:{board}:events"
	stateHash = "settle:{board}:state"
	short     = 20 * time.Millisecond
)

// A fleet is workers on one Redis, and a test's view of them.
type fleet struct {
	*testing.T
	rdb     *redis.Client
	client  *client.Client
	store   *store.Store
	opts    worker.Options
	reports chan worker.Report
	hook    redis.Hook // for the workers' clients
}

func newFleet(t *testing.T, rdb *redis.Client) *fleet {
	f := &fleet{T: t, rdb: rdb, client: client.New(rdb), store: store.New(rdb, ""), reports: make(chan worker.Report, 10_000)}
	f.opts = worker.Options{ShutdownGrace: -1, Hooks: worker.Hooks{Rebuild: func(r worker.Report) { f.reports <- r }}}
	return f
}

// onBoth runs test on the embedded and on a real Redis.
func onBoth(t *testing.T, test func(f *fleet)) {
	t.Parallel()
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) { test(newFleet(t, rdb)) })
}

// inBubble runs test where time is exact.
func inBubble(t *testing.T, test func(f *fleet)) {
	t.Parallel()
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) { test(newFleet(t, rdb)) })
}

// A member is a running worker whose link to Redis can be cut, as if it froze.
type member struct {
	*worker.Worker
	cut  atomic.Bool
	stop func()
}

type cuttable struct {
	net.Conn
	cut *atomic.Bool
}

func (c cuttable) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return 0, errors.New("the link is cut")
	}
	return c.Conn.Write(p)
}

func (f *fleet) cuttableRedis(cut *atomic.Bool) *redis.Client {
	like := f.rdb.Options()
	return redis.NewClient(&redis.Options{Addr: like.Addr, PoolSize: like.PoolSize, Dialer: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := like.Dialer(ctx, network, addr)
		return cuttable{conn, cut}, err
	}})
}

func (f *fleet) startWith(handle func(*worker.Worker)) *member {
	f.Helper()
	m := new(member)
	rdb := f.cuttableRedis(&m.cut)
	if f.hook != nil {
		rdb.AddHook(f.hook)
	}
	var err error
	m.Worker, err = worker.New(rdb, f.opts)
	require.NoError(f, err)
	handle(m.Worker)

	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- m.Run(ctx) }()
	m.stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(f, testenv.Receive(f, done))
		require.NoError(f, rdb.Close())
	})
	f.Cleanup(m.stop)
	f.until("the worker is ready", func() bool { return m.Ready() == nil })
	return m
}

// start runs a worker for the aggregate "board", with a short debounce unless policies say otherwise.
func (f *fleet) start(h handlers.Handler, policies ...worker.Policy) *member {
	f.Helper()
	return f.startWith(func(w *worker.Worker) {
		w.Handle(board, h, append([]worker.Policy{worker.Debounce(short)}, policies...)...)
	})
}

func (f *fleet) until(what string, done func() bool) {
	f.Helper()
	testenv.Until(f, what, done)
}

func (f *fleet) emit(inv event.Invalidation) event.Receipt {
	f.Helper()
	if inv.Aggregate == "" {
		inv.Aggregate = board
	}
	receipts, err := f.client.Emit(f.Context(), inv)
	require.NoError(f, err)
	return receipts[0]
}

func (f *fleet) invalidate(key string) event.Receipt {
	f.Helper()
	return f.emit(event.Invalidation{Key: key})
}

// xadd adds n separate entries at once, as an app in another language would.
func (f *fleet) xadd(n int, fields ...string) {
	f.Helper()
	pipe := f.rdb.TxPipeline()
	for range n {
		pipe.XAdd(f.Context(), &redis.XAddArgs{Stream: events, Values: fields})
	}
	_, err := pipe.Exec(f.Context())
	require.NoError(f, err)
}

func (f *fleet) stats(aggregate string) queue.Stats {
	f.Helper()
	stats, err := queue.Of(f.store, aggregate).Stats(f.Context())
	require.NoError(f, err)
	return stats
}

func (f *fleet) marked() {
	f.Helper()
	f.until("every event is marked", func() bool { s := f.stats(board); return s.Backlog+s.Walks == 0 })
}

// settled waits until nothing is left that could cause a rebuild of each aggregate in turn.
func (f *fleet) settled(aggregates ...string) {
	f.Helper()
	for _, aggregate := range append([]string{board}, aggregates...) {
		f.until(aggregate+" has settled", func() bool {
			s := f.stats(aggregate)
			return s.Backlog+s.Walks+s.Pending+s.Running+s.Outgoing+s.Runnable == 0
		})
	}
}

// stored reads a value without asking for a rebuild. It is nil if there is none.
func (f *fleet) stored(key string) *values.Value {
	f.Helper()
	value, err := values.Get(f.Context(), f.store, board, key)
	require.NoError(f, err)
	return value
}

func (f *fleet) state(key string) queue.KeyState {
	f.Helper()
	states, err := queue.Of(f.store, board).Inspect(f.Context(), key)
	require.NoError(f, err)
	return states[0]
}

// headFields lists the fields of the state hash that are of no key, claim, tag or walk.
func (f *fleet) headFields() []string {
	return slices.DeleteFunc(f.rdb.HKeys(f.Context(), stateHash).Val(), func(field string) bool {
		return !strings.HasPrefix(field, "\xff") || strings.Contains(field, ":") && !strings.HasPrefix(field, "\xffnoted:")
	})
}

func (f *fleet) notifications() []event.Notification {
	f.Helper()
	entries, err := f.rdb.XRange(f.Context(), "settle:{board}:rebuilt", "-", "+").Result()
	require.NoError(f, err)
	list := make([]event.Notification, len(entries))
	for i, entry := range entries {
		require.NoError(f, json.Unmarshal([]byte(entry.Values["payload"].(string)), &list[i]))
	}
	return list
}

func (f *fleet) report() worker.Report {
	f.Helper()
	return testenv.Receive(f, f.reports)
}

// A counter is a handler whose every result differs.
type counter struct {
	mu     sync.Mutex
	starts []time.Time
	keys   []string
}

func (c *counter) Rebuild(_ context.Context, req handlers.Request) (handlers.Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.starts, c.keys = append(c.starts, time.Now()), append(c.keys, req.Key)
	return handlers.Result{Data: fmt.Append(nil, len(c.starts))}, nil
}

func (c *counter) runs() int { return len(c.built()) }

func (c *counter) built() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return append([]string{}, c.keys...)
}

// since returns when each rebuild started, counted from began.
func (c *counter) since(began time.Time) (offsets []time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, start := range c.starts {
		offsets = append(offsets, start.Sub(began))
	}
	return offsets
}

// A puppet is a handler that hands each run to the test, and ignores its context.
type puppet struct {
	runs chan *run
	over <-chan struct{}
}

type run struct {
	handlers.Request
	ctx    context.Context
	at     time.Time
	data   string
	result chan error
}

func (f *fleet) puppet() puppet { return puppet{make(chan *run, 1000), f.Context().Done()} }

func (p puppet) Rebuild(ctx context.Context, req handlers.Request) (handlers.Result, error) {
	r := &run{Request: req, ctx: ctx, at: time.Now(), result: make(chan error, 1)}
	p.runs <- r
	select {
	case err := <-r.result:
		return handlers.Result{Data: []byte(r.data)}, err
	case <-p.over:
		return handlers.Result{}, context.Canceled
	}
}

func (f *fleet) next(p puppet) *run {
	f.Helper()
	return testenv.Receive(f, p.runs)
}

func (r *run) give(data string) { r.data = data; r.result <- nil }
func (r *run) fail(err error)   { r.result <- err }

var errSource = errors.New("the database is down")
