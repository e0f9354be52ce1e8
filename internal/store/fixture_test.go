package store_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/testenv"
)

const (
	aggregate = "board"
	prefix    = "settle:{board}:"
	lease     = time.Hour // never ends by itself during a test
)

var (
	// Later than the server's clock, so that the IDs it makes follow on from ours.
	start   = time.Date(2099, time.June, 1, 0, 0, 0, 0, time.UTC)
	errDown = errors.New("the database is down")

	atOnce    = store.Policy{MaxWait: 60_000, MaxRequested: 10}
	debounced = store.Policy{Debounce: 1000, MaxWait: 60_000, MaxRequested: 10}
)

// A fixture takes a worker's steps on one aggregate, one at a time.
type fixture struct {
	t      require.TestingT
	ctx    context.Context
	rdb    *redis.Client
	clock  *clock
	store  *store.Store
	queue  *store.Queue
	reader *store.Reader
	claims int64
}

// newFixture empties Redis. Close its reader after use.
func newFixture(ctx context.Context, t require.TestingT, rdb *redis.Client, c *clock, policy store.Policy) *fixture {
	s := store.New(rdb, "")
	f := &fixture{t: t, ctx: ctx, rdb: rdb, clock: c, store: s, queue: s.Queue(aggregate, policy), reader: s.NewReader("reader", 1)}
	require.NoError(t, rdb.FlushAll(ctx).Err())
	f.setTime(start)
	require.NoError(t, f.queue.Prepare(ctx, nil))
	return f
}

func onBoth(t *testing.T, policy store.Policy, test func(t *testing.T, f *fixture)) {
	t.Helper()
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		f := newFixture(t.Context(), t, rdb, withClock(rdb), policy)
		defer f.reader.Close()
		test(t, f)
	})
}

func (f *fixture) setTime(now time.Time) {
	f.clock.now = now
	require.NoError(f.t, f.rdb.Set(f.ctx, clockKey, now.UnixMicro(), 0).Err())
}

func (f *fixture) pass(d time.Duration) { f.setTime(f.clock.now.Add(d)) }

func (f *fixture) send(inv event.Invalidation) store.ID {
	inv.Aggregate = aggregate
	receipts, err := f.store.Emit(f.ctx, []event.Invalidation{inv}, 0)
	require.NoError(f.t, err)
	id, _, err := store.OpenReceipt(receipts[0], aggregate, inv.Key)
	require.NoError(f.t, err)
	return id
}

func (f *fixture) emit(key string) store.ID { return f.send(event.Invalidation{Key: key}) }

// read folds the next count events, which must be there.
func (f *fixture) read(count int) *store.Batch { return f.readInto(new(store.Batch), count) }

func (f *fixture) readInto(batch *store.Batch, count int) *store.Batch {
	read, err := f.reader.Read(f.ctx, []*store.Queue{f.queue}, count)
	require.NoError(f.t, err)
	require.Len(f.t, read[f.queue], count)
	for _, entry := range read[f.queue] {
		inv, err := wire.FromEntry(aggregate, entry.Fields, nil)
		require.NoError(f.t, err)
		batch.Add(entry, inv)
	}
	return batch
}

func (f *fixture) mark(batch *store.Batch) {
	require.NoError(f.t, f.queue.Mark(f.ctx, batch, func(time.Duration, string) {}))
}

// invalidate emits an event and marks it. No other may be unread.
func (f *fixture) invalidate(key string) store.ID {
	id := f.emit(key)
	f.mark(f.read(1))
	return id
}

func (f *fixture) exchange(e store.Exchange) store.Reply {
	reply, err := f.queue.Send(f.ctx, e)
	require.NoError(f.t, err)
	return reply
}

func (f *fixture) newClaim(worker string, slots int) store.Claim {
	f.claims++
	return store.Claim{Worker: worker, Number: f.claims, Lease: lease, Slots: slots}
}

func (f *fixture) claim() []store.Rebuild {
	return f.exchange(store.Exchange{Claim: f.newClaim("worker", 10)}).Claimed
}

func (f *fixture) claimOne() *store.Rebuild {
	claimed := f.claim()
	require.Len(f.t, claimed, 1)
	return &claimed[0]
}

// commit returns the outcome.
func (f *fixture) commit(r *store.Rebuild, data string) string {
	commit := f.queue.NewCommit(r, store.Built{Data: []byte(data), ContentType: "text/plain"})
	return f.exchange(store.Exchange{Commits: []store.Commit{commit}}).Committed[0].Outcome
}

func (f *fixture) fail(failure store.Failure) {
	f.exchange(store.Exchange{Failures: []store.Failure{failure}})
}

// loseLease does what Redis does at a lease's end.
func (f *fixture) loseLease(key string) {
	require.NoError(f.t, f.rdb.Del(f.ctx, prefix+"lock:"+key).Err())
}

func (f *fixture) request(key string, need store.Need) store.Answer {
	answer, err := f.store.Request(f.ctx, aggregate, key, need)
	require.NoError(f.t, err)
	return answer
}

func (f *fixture) value(key string) *store.Value {
	value, err := f.store.Read(f.ctx, aggregate, key)
	require.NoError(f.t, err)
	return value
}

func (f *fixture) state(key string) store.KeyState {
	states, err := f.store.Inspect(f.ctx, aggregate, key)
	require.NoError(f.t, err)
	return states[0]
}

func (f *fixture) stats() store.Stats {
	stats, err := f.store.Stats(f.ctx, aggregate)
	require.NoError(f.t, err)
	return stats
}

func (f *fixture) notices(after store.ID) []store.Notice {
	notices, gap, err := f.store.Notices(f.ctx, aggregate, after)
	require.NoError(f.t, err)
	require.False(f.t, gap)
	return notices
}
