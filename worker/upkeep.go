package worker

import (
	"context"
	"time"

	"github.com/settle/settle/internal/store"
)

// sweepAfter is how soon a sweep follows activity, or a sweep that left work behind.
const sweepAfter = 500 * time.Millisecond

// upkeep does an aggregate's work that no key waits on directly, a page at a time.
// Whatever fails is still in Redis, where the next sweep finds it.
func (a *aggregate) upkeep(ctx context.Context) {
	for {
		var err error
		select {
		case <-ctx.Done():
			return
		case id := <-a.outgoing:
			err = a.queue.Forward(ctx, id, a.worker.opts.WaitReplicas)
		case <-a.walk:
			err = a.walkPage(ctx)
		case <-a.sweep.Signal:
			err = a.sweepOnce(ctx)
		}
		if err != nil && ctx.Err() == nil {
			a.trouble("upkeep", err)
			a.stir()
		}
	}
}

func (a *aggregate) walkPage(ctx context.Context) error {
	more, next, err := a.queue.Walk(ctx)
	if err != nil {
		return err
	}
	if a.due.Set(next); more {
		a.walk.Raise()
	}
	return nil
}

func (a *aggregate) sweepOnce(ctx context.Context) error {
	swept, err := a.queue.Sweep(ctx, "")
	if err != nil {
		return err
	}
	a.due.Set(swept.Next) // the poll behind the wake channel
	if swept.More {
		a.sweep.Raise()
	}
	if swept.Expiry != store.Never {
		a.sweep.Set(swept.Expiry + sweepAfter)
	}
	if swept.Walks {
		a.walk.Raise()
	}
	if swept.Pending {
		a.stir()
	}
	if swept.Stranded != (store.ID{}) {
		if err := a.reclaim(ctx, swept.Stranded); err != nil {
			return err
		}
	}
	if swept.Outgoing {
		a.stir()
		if err := a.forwardLeftovers(ctx); err != nil {
			return err
		}
	}
	if swept.Revision != a.def.Revision {
		return a.adopt(ctx, swept.Revision)
	}
	return nil
}

// reclaim marks the events of a dead worker, or of a read whose reply was lost.
func (a *aggregate) reclaim(ctx context.Context, cursor store.ID) error {
	var size readSize
	for {
		entries, lost, rest, err := a.queue.Reclaim(ctx, a.worker.self.ID, cursor, size.next())
		if err != nil || len(entries)+len(lost) == 0 {
			return err
		}
		size.saw(entries)
		a.mark(ctx, entries)
		if len(lost) > 0 {
			a.log.Error().Int("events", len(lost)).Msg("events were lost: someone trimmed or deleted them before they were marked; invalidate all to be sure")
		}
		if cursor = rest; cursor == (store.ID{}) {
			return nil
		}
	}
}

func (a *aggregate) forwardLeftovers(ctx context.Context) error {
	ids, err := a.queue.Leftovers(ctx)
	for i := 0; i < len(ids) && err == nil; i++ {
		err = a.queue.Forward(ctx, ids[i], a.worker.opts.WaitReplicas)
	}
	if len(ids) > 0 && err == nil {
		a.sweep.Raise()
	}
	return err
}

// adopt invalidates the values of another revision, once no worker has that one.
// The roll is read after the revision, so it lists any worker that has built since.
func (a *aggregate) adopt(ctx context.Context, seen string) error {
	alone, err := a.isAlone(ctx)
	if !alone {
		return err
	}
	invalidated, err := a.queue.Adopt(ctx, seen)
	if invalidated {
		a.log.Info().Msg("definition changed; invalidating all keys")
	}
	return err
}

// leave forwards what the last rebuilds changed, and deletes the worker's consumer.
func (a *aggregate) leave(ctx context.Context) error {
	for len(a.outgoing) > 0 {
		if err := a.queue.Forward(ctx, <-a.outgoing, a.worker.opts.WaitReplicas); err != nil {
			return err
		}
	}
	_, err := a.queue.Sweep(ctx, a.worker.self.ID)
	return err
}
