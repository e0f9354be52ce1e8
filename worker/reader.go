package worker

import (
	"context"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// A reader is one loop of blocking reads.
type reader struct {
	*store.Reader
	name       string
	health     *health
	aggregates []*aggregate
	size       readSize
}

// run returns an error only if its aggregates cannot share a read.
func (r *reader) run(claimCtx, redisCtx context.Context) error {
	defer r.health.forget(r.name)
	var (
		ready    []*aggregate
		prepared time.Time
	)
	for claimCtx.Err() == nil {
		var (
			rest = retryAfter
			err  error
		)
		if len(ready) < len(r.aggregates) && time.Since(prepared) > time.Second {
			ready, err = prepare(claimCtx, r.aggregates)
			prepared = time.Now()
		}
		if len(ready) > 0 {
			// On redisCtx, since events that Redis has handed over should be marked.
			rest, err = r.read(redisCtx, ready)
		}
		if store.IsCrossSlot(err) && len(r.aggregates) > 1 {
			return err
		}
		if claimCtx.Err() == nil && !store.IsStreamGone(err) {
			r.health.observe(r.name, err)
		}
		if err != nil {
			// Redis may have lost the group, or the reply with events in it.
			for _, a := range r.aggregates {
				a.prepared.Store(false)
			}
			ready, prepared, rest = nil, time.Time{}, retryAfter
		}
		if rest > 0 {
			wake.Sleep(claimCtx, rest)
		}
	}
	return nil
}

// read reads and marks one batch, and returns how long to rest before the next.
func (r *reader) read(ctx context.Context, ready []*aggregate) (rest time.Duration, err error) {
	open := slices.DeleteFunc(slices.Clone(ready), func(a *aggregate) bool { return !a.pace.isOpenTo(r) })
	if len(open) == 0 {
		open = append(open, ready...)
	}
	queues := make([]*store.Queue, len(open))
	for i, a := range open {
		queues[i] = a.queue
	}
	fetch := r.Read
	if untilFloodRead(open) > 0 {
		fetch = r.Poll // to wait would be to get the first few events of the next interval
	}
	read, err := fetch(ctx, queues, r.size.next())
	if err != nil {
		return 0, err
	}

	// Small batches first, so that a storm holds up no quiet aggregate.
	busy := slices.DeleteFunc(slices.Clone(open), func(a *aggregate) bool { return len(read[a.queue]) == 0 })
	slices.SortFunc(busy, func(a, b *aggregate) int { return len(read[a.queue]) - len(read[b.queue]) })
	for _, a := range busy {
		a.pace.saw(r, len(read[a.queue]))
		r.size.saw(read[a.queue])
		a.mark(ctx, read[a.queue])
	}
	if r.size.full > 0 {
		return 0, nil
	}
	return untilFloodRead(open), nil
}
