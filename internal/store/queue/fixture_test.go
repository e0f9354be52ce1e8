package queue_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/migrate"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/internal/testenv"
)

const (
	aggregate = "board"
	prefix    = "settle:{board}:"
	lease     = time.Hour
)

var (
	// Later than the server's clock, so that the IDs it makes follow on from ours.
	start = time.Date(2099, time.June, 1, 0, 0, 0, 0, time.UTC)
	down  = &state.Fault{Error: "the database is down"}

	atOnce    = store.Definition{Policy: state.Policy{MaxWait: 60_000, MaxRequested: 10}}
	debounced = store.Definition{Policy: state.Policy{Debounce: 1000, MaxWait: 60_000, MaxRequested: 10}}
)

// A fixture takes workers' steps on one aggregate, one at a time.
type fixture struct {
	t           require.TestingT
	ctx         context.Context
	rdb         *redis.Client
	clock       *clock
	store       *store.Store
	queue, peer *queue.Queue
	reader      *queue.Reader
	tenant      func(key string) string
	claims      int64
}

// newFixture empties Redis. Close its reader after use.
func newFixture(ctx context.Context, t require.TestingT, rdb *redis.Client, c *clock, def store.Definition) *fixture {
	s := store.New(rdb, "")
	f := &fixture{t: t, ctx: ctx, rdb: rdb, clock: c, store: s, reader: queue.NewReader(s, "reader", 1), tenant: func(string) string { return "" }}
	run := func(id string) *queue.Queue {
		return queue.Run(s, aggregate, &queue.Worker{ID: id, Definition: def, Tenant: func(key string) string { return f.tenant(key) }, Wake: func(queue.Wake) {}})
	}
	f.queue, f.peer = run("worker"), run("peer")
	require.NoError(t, rdb.FlushAll(ctx).Err())
	f.setTime(start)
	require.NoError(t, migrate.Migration{Store: s, Worker: "worker"}.Open(ctx, aggregate, def))
	require.NoError(t, f.queue.Prepare(ctx, false))
	return f
}

func onBoth(t *testing.T, def store.Definition, test func(t *testing.T, f *fixture)) {
	t.Helper()
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		f := newFixture(t.Context(), t, rdb, withClock(rdb), def)
		defer f.reader.Close()
		test(t, f)
	})
}

func (f *fixture) setTime(now time.Time) {
	f.clock.now = now
	require.NoError(f.t, f.rdb.Set(f.ctx, clockKey, now.UnixMicro(), 0).Err())
}

func (f *fixture) pass(d time.Duration) { f.setTime(f.clock.now.Add(d)) }

func (f *fixture) send(inv event.Invalidation) state.ID {
	inv.Aggregate = aggregate
	receipts, err := delivery.Emit(f.ctx, f.store, []event.Invalidation{inv}, 0)
	require.NoError(f.t, err)
	id, _, err := delivery.OpenReceipt(receipts[0], aggregate, inv.Key)
	require.NoError(f.t, err)
	return id
}

func (f *fixture) emit(key string) state.ID { return f.send(event.Invalidation{Key: key}) }

func (f *fixture) emitMany(keys []string) {
	invs := make([]event.Invalidation, len(keys))
	for i, key := range keys {
		invs[i] = event.Invalidation{Aggregate: aggregate, Key: key}
	}
	_, err := delivery.Emit(f.ctx, f.store, invs, 0)
	require.NoError(f.t, err)
}

// read returns the next count events, which must be there.
func (f *fixture) read(count int) []delivery.Entry {
	read, err := f.reader.Read(f.ctx, []*queue.Queue{f.queue}, count)
	require.NoError(f.t, err)
	require.Len(f.t, read[f.queue], count)
	return read[f.queue]
}

func parse(entry delivery.Entry) (event.Invalidation, error) {
	return wire.FromEntry(aggregate, entry.Fields, func(string) bool { return true })
}

func (f *fixture) mark(entries []delivery.Entry) {
	_, err := f.queue.Mark(f.ctx, slices.Clone(entries), parse)
	require.NoError(f.t, err)
}

// invalidate emits an event and marks it. No other may be unread.
func (f *fixture) invalidate(key string) state.ID {
	id := f.emit(key)
	f.mark(f.read(1))
	return id
}

func (f *fixture) walk() (hasWalked bool) {
	hasWalked, err := f.queue.Walk(f.ctx)
	require.NoError(f.t, err)
	return hasWalked
}

func (f *fixture) newClaim(calls int) queue.Claim {
	f.claims++
	return queue.Claim{Number: f.claims, Lease: lease, Calls: calls, Size: 1}
}

func (f *fixture) take(q *queue.Queue, c queue.Claim) queue.Claimed {
	_, claimed, err := q.Send(f.ctx, nil, c)
	require.NoError(f.t, err)
	return claimed
}

func (f *fixture) claim() []*queue.Rebuild {
	return slices.Concat(f.take(f.queue, f.newClaim(10)).Calls...)
}

func (f *fixture) claimOne() *queue.Rebuild {
	claimed := f.claim()
	require.Len(f.t, claimed, 1)
	return claimed[0]
}

// end returns the outcome.
func (f *fixture) end(ending queue.Ending) string {
	if ending.Result != nil {
		ending.Result.Seal()
	}
	outcomes, _, err := f.queue.Send(f.ctx, []queue.Ending{ending}, queue.Claim{})
	require.NoError(f.t, err)
	return outcomes[0].Kind
}

func (f *fixture) commit(r *queue.Rebuild, data string, tags ...string) string {
	return f.end(queue.Ending{Rebuild: r, Result: &queue.Result{Data: []byte(data), ContentType: "text/plain", Tags: tags}})
}

func (f *fixture) request(key string, need queue.Need) queue.Answer {
	answer, err := queue.Of(f.store, aggregate).Request(f.ctx, key, need)
	require.NoError(f.t, err)
	return answer
}

func (f *fixture) value(key string) *values.Value {
	value, err := values.Get(f.ctx, f.store, aggregate, key)
	require.NoError(f.t, err)
	return value
}

func (f *fixture) state(key string) queue.KeyState {
	states, err := f.queue.Inspect(f.ctx, key)
	require.NoError(f.t, err)
	return states[0]
}

func (f *fixture) stats() queue.Stats {
	stats, err := f.queue.Stats(f.ctx)
	require.NoError(f.t, err)
	return stats
}

func (f *fixture) progress() queue.Progress {
	progress, err := f.queue.Progress(f.ctx)
	require.NoError(f.t, err)
	return progress
}

func (f *fixture) notices(after state.ID) []values.Notice {
	notices, gap, err := values.Notices(f.ctx, f.store, aggregate, after)
	require.NoError(f.t, err)
	require.False(f.t, gap)
	return notices
}
