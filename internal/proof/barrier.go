// Package proof waits until every change that has committed so far has become an
// event of an aggregate, through outboxes, routes and on_change.
//
// A reader has only Redis. So each of those leaves a fleet.Dependency there, the reader
// asks for a barrier, and each feed says when it has passed it. It may wait for
// more than it needs, never for less.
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
	group flight.Group[waitID, struct{}]
}

// New returns a Barrier. It has goroutines only while calls wait.
func New(s *store.Store, hub *wake.Hub) *Barrier {
	return &Barrier{store: s, hub: hub, waits: map[waitID]*wait{}}
}

// A ticket is one barrier, and what the fleet was like when it was asked for.
type ticket struct {
	number       int64
	rejoining    time.Duration // for this long, the dependencies may be incomplete
	dependencies []fleet.Dependency
}

type waitID struct {
	number     int64
	aggregates string
	drain      bool
}

// Reach returns once the changes are events of the aggregate.
func (b *Barrier) Reach(ctx context.Context, aggregate string) error {
	return b.pass(ctx, []string{aggregate}, false)
}

// Drain also waits until the aggregates have rebuilt all keys that the changes touch.
func (b *Barrier) Drain(ctx context.Context, aggregates []string) error {
	return b.pass(ctx, aggregates, true)
}

func (b *Barrier) pass(ctx context.Context, aggregates []string, drain bool) error {
	t, err := b.asking.Do(ctx, b.ask)
	if err != nil {
		return err
	}
	id := waitID{t.number, strings.Join(aggregates, " "), drain}
	w := b.join(id, t)
	defer b.leave(id, w)
	_, err = b.group.Do(ctx, id, func(ctx context.Context) (struct{}, error) { return struct{}{}, w.run(ctx, aggregates, drain) })
	if err != nil && ctx.Err() != nil {
		return &TimeoutError{Awaited: *w.awaited.Load(), Cause: context.Cause(ctx)}
	}
	return err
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
	if t.number, t.rejoining, err = fleet.AskBarrier(ctx, b.store); err != nil {
		return t, err
	}
	t.dependencies, err = fleet.Dependencies(ctx, b.store)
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
	if w.users--; w.users == 0 {
		delete(b.waits, id)
	}
}
