// Package proof shows that every change which committed before some time has reached an aggregate, through
// outboxes, routes and on_change.
//
// A reader has only Redis. So each of those leaves a fleet.Dependency there, someone asks for a barrier, and each
// feed says when it has passed it (Answerer). Workers ask about once a second, and vouch for the result (Prover):
// that is what makes a plain read fresh. A settled read asks for itself, and waits (Barrier).
package proof

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// ErrUnsettled matches every error about something that a barrier cannot get past.
var ErrUnsettled = errors.New("not settled")

// A Barrier serves all readers of one process.
type Barrier struct {
	store  *store.Store
	hub    *wake.Hub
	asking flight.Next[ticket]

	mu    sync.Mutex
	waits map[waitID]*wait
	group flight.Group[waitID, Reached]
}

// New returns a Barrier. It has goroutines only while calls wait.
func New(s *store.Store, hub *wake.Hub) *Barrier {
	return &Barrier{store: s, hub: hub, waits: map[waitID]*wait{}}
}

// A ticket is one barrier, and what the fleet was like when it was asked for.
type ticket struct {
	barrier   fleet.Barrier
	rejoining time.Duration // for this long, the paths may be incomplete
	paths     fleet.Paths
}

type waitID struct {
	barrier    fleet.Barrier
	aggregates string
	drain      bool
}

// Reached is what a barrier has shown of an aggregate.
type Reached struct {
	// AsOf is the time before which all changes are its events. It is none if it, or a source, can change unseen.
	AsOf state.Time
	// IsBlind says that the aggregate itself can, so that only a rebuild shows what a value is now.
	IsBlind bool
}

// Reach returns once the changes are events of the aggregate.
func (b *Barrier) Reach(ctx context.Context, aggregate string) (Reached, error) {
	return b.pass(ctx, []string{aggregate}, false)
}

// Drain also waits until the aggregates have rebuilt all keys that the changes touch.
func (b *Barrier) Drain(ctx context.Context, aggregates []string) error {
	_, err := b.pass(ctx, aggregates, true)
	return err
}

func (b *Barrier) pass(ctx context.Context, aggregates []string, drain bool) (Reached, error) {
	t, err := b.asking.Do(ctx, b.ask)
	if err != nil {
		return Reached{}, err
	}
	id := waitID{t.barrier, strings.Join(aggregates, " "), drain}
	w := b.join(id, t)
	defer b.leave(id, w)

	reached, err := b.group.Do(ctx, id, func(ctx context.Context) (Reached, error) { return w.run(ctx, aggregates, drain) })
	if err != nil && ctx.Err() != nil {
		return reached, &TimeoutError{Awaited: *w.awaited.Load(), Cause: context.Cause(ctx)}
	}
	return reached, err
}

// A TimeoutError says what a barrier was waiting for when its context ended.
type TimeoutError struct {
	Awaited string
	Cause   error
}

func (t *TimeoutError) Error() string {
	return fmt.Sprintf("%v: still waiting for %s: %v", ErrUnsettled, t.Awaited, t.Cause)
}

func (t *TimeoutError) Unwrap() []error { return []error{ErrUnsettled, t.Cause} }

// ask lets a crowd gather before the next, since each barrier costs every relay a query.
func (b *Barrier) ask(ctx context.Context, callers int) (t ticket, err error) {
	if err := b.store.RequireFormat(ctx); err != nil {
		return t, err
	}
	const pausePerCaller, longestPause = 2 * time.Millisecond, 50 * time.Millisecond
	wake.Sleep(ctx, min(time.Duration(callers-1)*pausePerCaller, longestPause))
	if t.barrier, t.rejoining, err = fleet.AskBarrier(ctx, b.store, 0); err != nil {
		return t, err
	}
	t.paths, err = fleet.ReadPaths(ctx, b.store, fleet.FeedPasses)
	return t, err
}

func (b *Barrier) join(id waitID, t ticket) *wait {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.waits[id] == nil {
		b.waits[id] = &wait{Barrier: b, ticket: t}
		b.waits[id].await("Redis")
	}
	b.waits[id].users++
	return b.waits[id]
}

func (b *Barrier) leave(id waitID, w *wait) {
	b.mu.Lock()
	defer b.mu.Unlock()
	w.users--
	if w.users == 0 {
		delete(b.waits, id)
	}
}
