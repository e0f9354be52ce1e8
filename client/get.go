package client

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// A Value is a key's stored result.
type Value struct {
	Data        []byte // callers that waited together share it, so do not change it
	ContentType string
	Version     int64 // rises whenever the result changes
	BuiltAt     time.Time
	// Stale says that an invalidation waits for its rebuild, or that the value is unproved. If
	// it is false, the value reflects every change that is older than the aggregate's max_lag.
	Stale    bool
	AsOf     time.Time // the value reflects every change that committed before
	Unproved *Doubt    // nil unless it is
}

// A GetOption makes a read wait for more than a value.
type GetOption func(*need)

type need struct {
	receipt   event.Receipt
	fresh     bool
	settled   bool
	noWait    bool
	needsData func(version int64) bool // nil for always

	reached proof.Reached // by a settled read
}

func needOf(opts []GetOption) (n need) {
	for _, apply := range opts {
		apply(&n)
	}
	return n
}

// isPlain reports whether any value will do.
func (n need) isPlain() bool { return n.receipt == "" && !n.fresh }

// After waits for a value whose rebuild started after the receipt's invalidation.
// The debounce still applies. The empty receipt asks for nothing.
//
// A receipt does not follow worker.OnChange; [Settled] does.
func After(receipt event.Receipt) GetOption { return func(n *need) { n.receipt = receipt } }

// Fresh waits until the value reflects every invalidation that Redis has accepted
// for its aggregate so far. A row that is still in an outbox is not yet one.
func Fresh() GetOption { return func(n *need) { n.fresh = true } }

// Settled waits until the value reflects every change that committed before the read
// began, through outboxes, stream routes and worker.OnChange. If one of those cannot
// say that it has caught up, the error matches [ErrUnsettled] and names it.
func Settled() GetOption { return func(n *need) { n.settled, n.fresh = true, true } }

// NoWait makes a read return the stored value or [ErrNotStored]. It starts no rebuild but a dormant
// key's, and does not extend the value's life. It goes with no option that waits.
func NoWait() GetOption { return func(n *need) { n.noWait = true } }

// DataIf lets a client with [ShareReads] leave out the Data of a version for which
// needed returns false, as for a conditional request.
func DataIf(needed func(version int64) bool) GetOption { return func(n *need) { n.needsData = needed } }

// Get returns a key's value, in one round trip if it has one. Otherwise Get asks
// for a rebuild and waits for it, until ctx ends. It does so too for a key that has changed while
// dormant, but returns the old value if that fails. With [ErrAbsent], the Value still has its version.
func (c *Client) Get(ctx context.Context, aggregate, key string, opts ...GetOption) (Value, error) {
	ref, n := Ref{aggregate, key}, needOf(opts)
	if err := cmp.Or(n.check(), c.check(ctx, ref)); err != nil {
		return Value{}, err
	}
	var (
		stored *values.Value
		err    error
	)
	switch {
	case n.settled:
		n.reached, err = c.barrier.Reach(ctx, aggregate)
	case n.isPlain() && c.shared != nil:
		stored, err = c.shared.read(ctx, ref, n.needsData)
	case n.isPlain():
		stored, err = values.Get(ctx, c.store, aggregate, key)
	}
	stored, err = c.awaitUnlessStored(ctx, ref, n, stored, err)
	c.reprove(ctx, n, []Ref{ref}, []*values.Value{stored})
	c.noteReads(ctx, []Ref{ref}, []*values.Value{stored})
	return c.conclude(ctx, ref, n, stored, err)
}

func (n need) check() error {
	if n.noWait && !n.isPlain() {
		return fmt.Errorf("%w: NoWait goes with none of After, Fresh and Settled", event.ErrInvalid)
	}
	return nil
}

func (c *Client) awaitUnlessStored(ctx context.Context, ref Ref, n need, stored *values.Value, err error) (*values.Value, error) {
	switch {
	case stored != nil && stored.IsDormant && !n.noWait:
		if woken, err := c.await(ctx, ref, n); err == nil {
			return woken, nil
		}
		return stored, nil // which says that it is stale
	case stored != nil || err != nil:
		return stored, err
	case n.noWait:
		return nil, ErrNotStored
	}
	if stored, err = c.await(ctx, ref, n); err == nil && n.reached.AsOf != 0 {
		stored = new(*stored) // other waiters share it
		stored.Settle(n.reached.AsOf)
	}
	return stored, err
}

// reprove asks for those of one aggregate's values to be rebuilt that are unproved and due. It does not wait for that.
func (c *Client) reprove(ctx context.Context, n need, refs []Ref, stored []*values.Value) {
	var (
		keys []string
		last *values.Value
	)
	for i, value := range stored {
		if value != nil && value.IsDueAgain && !n.noWait && c.asked.first(refs[i]) {
			keys, last = append(keys, refs[i].Key), value
		}
	}
	if last != nil {
		_ = queue.Of(c.store, refs[0].Aggregate).Reprove(ctx, last.Proof, keys) // the next read asks again
	}
}

// noteReads keeps those of one aggregate's keys from going dormant that have not been noted lately.
// NoWait counts too, or a dependent that reads so would be fresh with an old source.
func (c *Client) noteReads(ctx context.Context, refs []Ref, stored []*values.Value) {
	var keys []string
	for i, value := range stored {
		if value != nil && value.IsUnnoted && c.noted.first(refs[i]) {
			keys = append(keys, refs[i].Key)
		}
	}
	if keys != nil {
		_ = queue.Of(c.store, refs[0].Aggregate).NoteReads(ctx, keys) // at worst, the next read waits for a rebuild
	}
}

// conclude returns what a read has found.
func (c *Client) conclude(ctx context.Context, ref Ref, n need, stored *values.Value, err error) (Value, error) {
	if err != nil {
		return Value{}, fmt.Errorf("%s/%s: %w", ref.Aggregate, ref.Key, err)
	}
	if !n.noWait && stored.Life.Ending() && c.asked.first(ref) {
		_ = queue.Of(c.store, ref.Aggregate).Prolong(ctx, ref.Key, stored) // the value is good either way
	}

	value := Value{
		Data: stored.Data, ContentType: stored.ContentType, Version: stored.Version, BuiltAt: stored.BuiltAt,
		Stale: stored.IsStale(), AsOf: stored.AsOf.UTC(), Unproved: doubtOf(stored.Doubt),
	}
	if stored.Absent {
		return value, fmt.Errorf("%s/%s: %w", ref.Aggregate, ref.Key, ErrAbsent)
	}
	return value, nil
}

// Wait returns once every change that committed before the call is rebuilt, in these
// aggregates or, with none, in all. Its errors are those of [Settled].
func (c *Client) Wait(ctx context.Context, aggregates ...string) error {
	for _, aggregate := range aggregates {
		if err := c.check(ctx, Ref{Aggregate: aggregate}); err != nil {
			return err
		}
	}
	catalog, err := fleet.Catalog(ctx, c.store)
	if err != nil {
		return err
	}
	if len(aggregates) == 0 {
		aggregates = slices.Sorted(maps.Keys(catalog))
		if len(aggregates) == 0 {
			return fmt.Errorf("%w in the namespace %q, nor any other aggregate", ErrNoWorker, c.Namespace())
		}
	}
	for _, aggregate := range aggregates {
		if _, isKnown := catalog[aggregate]; !isKnown {
			return fmt.Errorf("%s: %w in the namespace %q", aggregate, ErrNoWorker, c.Namespace())
		}
	}
	return c.barrier.Drain(ctx, aggregates)
}

// askedLately keeps a hot key's readers from all asking for its new life. It is a
// fixed table: a collision costs one more request.
type askedLately [256]atomic.Uint64

var askedSeed = maphash.MakeSeed()

// first reports whether this is the first call for ref in this slice of time.
func (a *askedLately) first(ref Ref) bool {
	const slice = 100 * time.Millisecond
	hash := maphash.Comparable(askedSeed, ref)
	mark := hash + uint64(time.Now().UnixNano()/int64(slice))
	return a[hash%uint64(len(a))].Swap(mark) != mark
}
