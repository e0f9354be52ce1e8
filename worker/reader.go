package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
)

// A reader is one loop of blocking reads.
type reader struct {
	*queue.Reader
	name       string
	worker     *Worker
	aggregates []*aggregate
	size       queue.ReadSize
	resting    map[*aggregate]time.Time // those whose keys are broken, so that they do not fail the others' reads
}

// run reads until ctx ends. Events that Redis has handed over should still be marked, so that goes by redisCtx.
func (r *reader) run(ctx, redisCtx context.Context) {
	defer r.worker.health.forget(r.name)
	r.resting = map[*aggregate]time.Time{}
	for ctx.Err() == nil {
		rest := retryAfter
		ready, err := r.ready(ctx)
		if len(ready) > 0 {
			rest, err = r.read(redisCtx, ready)
		}
		if store.IsCrossSlot(err) && len(r.aggregates) > 1 {
			if !r.worker.isShardedBehind.Swap(true) {
				r.worker.opts.Logger.Info().Msg("Redis is sharded behind its address; reading each aggregate on a connection of its own")
			}
			r.worker.regroup.Raise()
		} else if ctx.Err() == nil && !store.IsStreamGone(err) {
			r.worker.health.observe(r.name, err)
		}
		if err != nil {
			// Redis may have lost the group, or the reply with events in it.
			for _, a := range r.aggregates {
				a.isPrepared.Store(false)
				a.isCaughtUp.Store(false)
			}
			rest = retryAfter
		}
		if rest > 0 {
			wake.Sleep(ctx, rest)
		}
	}
}

// ready returns the aggregates that can be read, and an error only for an outage.
func (r *reader) ready(ctx context.Context) (ready []*aggregate, err error) {
	for _, a := range r.aggregates {
		if time.Now().Before(r.resting[a]) {
			continue
		}
		switch err := a.catchUp(ctx); {
		case err == nil:
			ready = append(ready, a)
		case errors.Is(err, queue.ErrUnprepared), store.IsStreamGone(err) && a.isPrepared.Load():
			a.isPrepared.Store(false)
			r.resting[a] = time.Now().Add(retryAfter / 2)
		case store.IsOutage(err):
			return nil, err
		default:
			a.logRetry("prepare", err)
			r.resting[a] = time.Now().Add(time.Second)
		}
	}
	return ready, nil
}

// read reads and marks one batch, and returns how long to rest before the next.
func (r *reader) read(ctx context.Context, ready []*aggregate) (rest time.Duration, err error) {
	queues := make([]*queue.Queue, len(ready))
	for i, a := range ready {
		queues[i] = a.queue
	}
	read, err := r.Read(ctx, queues, r.size.Next())
	if err != nil {
		return 0, err
	}

	var marking sync.WaitGroup
	for _, a := range ready {
		entries := read[a.queue]
		if hasChanged := a.pace.saw(len(entries)); hasChanged {
			r.worker.regroup.Raise()
		}
		if len(entries) > 0 {
			r.size.Saw(entries)
			marking.Go(func() { a.recover(ctx, "mark", a.afterMark(a.queue.Mark(ctx, entries, a.parser(ctx)))) })
		}
	}
	marking.Wait()
	if len(r.aggregates) > 1 || r.size.HasBacklog() {
		return 0, nil
	}
	return r.aggregates[0].pace.rest(), nil
}
