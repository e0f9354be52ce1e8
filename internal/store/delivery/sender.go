package delivery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

const probeEvery = 500 * time.Millisecond

// An EmitFunc sends invalidations, as a client's Emit does.
type EmitFunc func(context.Context, ...event.Invalidation) ([]event.Receipt, error)

// A Sender delivers invalidations for many aggregates, so that one whose stream
// Redis refuses holds up no other. It bars such an aggregate, and spends no more
// time on it until a probe finds the stream well.
type Sender struct {
	store *store.Store
	news  wake.Signal

	mu     sync.Mutex
	barred map[string]error
}

// NewSender returns a Sender. Run it.
func NewSender(s *store.Store) *Sender {
	return &Sender{store: s, news: wake.NewSignal(), barred: map[string]error{}}
}

// Deliver sends invs through emit, and returns the aggregates that did not get theirs,
// with the cause of each: the caller must keep those. An error concerns them all.
func (c *Sender) Deliver(ctx context.Context, invs []event.Invalidation, emit EmitFunc) (refused map[string]error, err error) {
	refused = c.Barred()
	if len(refused) > 0 {
		invs = slices.DeleteFunc(slices.Clone(invs), func(inv event.Invalidation) bool { return refused[inv.Aggregate] != nil })
	}
	if len(invs) == 0 {
		return refused, nil
	}
	_, err = emit(ctx, invs...)
	streams, concernsSome := errors.AsType[*streamsError](err)
	if !concernsSome || ctx.Err() != nil {
		return refused, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.Copy(c.barred, streams.causes)
	maps.Copy(refused, streams.causes)
	c.news.Raise()
	return refused, nil
}

// Barred returns the aggregates that Deliver would pass over, with the cause of each.
func (c *Sender) Barred() map[string]error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return maps.Clone(c.barred)
}

// Err names an aggregate that is barred, if one is.
func (c *Sender) Err() error {
	barred := c.Barred()
	if len(barred) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(barred)))
	return fmt.Errorf("invalidations for %s wait, since Redis refuses its stream: %w", first, barred[first])
}

// Run probes the barred aggregates until ctx ends.
func (c *Sender) Run(ctx context.Context) {
	for c.news.Wait(ctx, time.Hour) && wake.Sleep(ctx, probeEvery) {
		for aggregate := range c.Barred() {
			// An ACL may refuse the probe and allow the delivery. Only that can tell.
			err := c.store.Redis().XLen(ctx, c.store.Keys(aggregate).Events()).Err()
			if err != nil && !redis.HasErrorPrefix(err, "NOPERM") {
				c.news.Raise()
				continue
			}
			c.mu.Lock()
			delete(c.barred, aggregate)
			c.mu.Unlock()
		}
	}
}

// A streamsError says that Redis refused the streams of some aggregates, and took
// the invalidations of any others.
type streamsError struct {
	error
	causes map[string]error // by aggregate
}

func (e *streamsError) Unwrap() error { return e.error }

// narrow makes a streamsError of the failure to send entries, if that is what it is.
func narrow(s *store.Store, err error, entries []outbound) error {
	if errors.Is(err, ErrNotReplicated) {
		return err
	}
	causes := map[string]error{}
	for _, e := range entries {
		switch {
		case e.cmd != nil && e.cmd.Err() == nil && e.cmd.Val() != "":
		case e.cmd != nil && s.ConcernsOneAggregate(e.cmd.Err()):
			causes[e.inv.Aggregate] = e.cmd.Err()
		default:
			return err
		}
	}
	if len(causes) == 0 {
		return err
	}
	return &streamsError{err, causes}
}
