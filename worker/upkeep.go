package worker

import (
	"cmp"
	"context"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

const (
	// sweepAfter is how soon a sweep follows a failure, or a sweep that left work behind.
	sweepAfter = 500 * time.Millisecond
	// tidyAfter is how soon one follows work that went well. At a light load a sweep costs as much as a key.
	tidyAfter = 2 * time.Second
	// overdueAfter is how long an aggregate's reader may leave its work undone, though it seems alive, before any worker does it.
	overdueAfter = 2 * time.Second
)

// An upkeeper does an aggregate's work that no key waits on directly, a page at a time.
// Whatever fails is still in Redis, where the next sweep finds it.
type upkeeper struct {
	*aggregate
	cursor     state.ID
	stuckSince time.Time // since when there have been events after that cursor
}

func (u *upkeeper) run(ctx context.Context) {
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case <-u.forward:
			err = repeatWhile(ctx, u.forward, u.forwarder.Forward)
			u.scheduleSweep() // in case a dependent has refused some
		case <-u.walk:
			err = repeatWhile(ctx, u.walk, u.queue.Walk)
		case <-u.sweep.Signal:
			err = u.sweepOnce(ctx)
		}
		if err != nil {
			u.recover(ctx, "upkeep", err)
			u.scheduleSweep()
		}
	}
}

// repeatWhile does a page of a job, and raises the job's signal again if there may be more.
func repeatWhile(ctx context.Context, again wake.Signal, page func(context.Context) (hasMore bool, err error)) error {
	hasMore, err := page(ctx)
	if hasMore && err == nil {
		again.Raise()
	}
	return err
}

func (u *upkeeper) sweepOnce(ctx context.Context) error {
	u.sweep.Clear() // this one says when next
	if err := u.prepare(ctx); err != nil {
		return err
	}
	u.waste.report(ctx, u.queue)
	swept, err := u.queue.Sweep(ctx)
	if swept == nil {
		return err
	}
	u.comeAfter(swept.Next) // the poll behind the wake channel
	if swept.More && err == nil {
		u.sweep.Raise()
	}
	if swept.Expiry != store.Never {
		u.sweep.Set(swept.Expiry + sweepAfter)
	}
	if swept.Adopted.Revision {
		u.log.Info().Msg("definition changed; invalidating all keys")
	}
	if swept.Adopted.Wiring {
		u.log.Info().Msg("replicas agree again; invalidating what the others may have missed")
	}

	isReader := u.isReader.Load()
	for job, waited := range map[wake.Signal]time.Duration{u.walk: swept.Walks, u.forward: swept.Forwards} {
		if waited != store.Never && (isReader || waited >= overdueAfter) {
			job.Raise()
		}
	}
	if swept.HasUnmarked || swept.HasHeld || swept.Walks != store.Never || swept.Forwards != store.Never {
		u.scheduleSweep()
	}
	if swept.HasHeld {
		err = cmp.Or(err, repeatWhile(ctx, u.sweep.Signal, u.forwarder.Release))
	}
	return cmp.Or(err, u.markOverdue(ctx, swept))
}

// markOverdue stands in for a reader whose cursor does not move.
func (u *upkeeper) markOverdue(ctx context.Context, swept *queue.Swept) error {
	switch {
	case !swept.HasUnmarked:
		u.stuckSince = time.Time{}
	case swept.Cursor != u.cursor || u.stuckSince.IsZero():
		u.cursor, u.stuckSince = swept.Cursor, time.Now()
	case time.Since(u.stuckSince) >= overdueAfter-sweepAfter:
		marked, err := u.queue.MarkUpTo(ctx, swept.End, u.parser(ctx))
		return u.afterMark(marked, err)
	}
	return nil
}

// leave forwards what the last rebuilds changed, if no other worker will, and deletes the worker's consumer.
func (a *aggregate) leave(ctx context.Context) (err error) {
	for hasMore := a.isAlone.Load() && a.dependents != nil; hasMore && err == nil; {
		hasMore, err = a.forwarder.Forward(ctx)
	}
	if err == nil && a.dependents != nil {
		err = fleet.NoteLeaving(ctx, a.worker.store, a.asSource)
	}
	if err != nil {
		return err
	}
	return a.queue.DropConsumers(ctx, a.worker.self.ID)
}
