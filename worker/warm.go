package worker

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/lease"
)

// warmKept is how long after a warming the workers that start do not repeat it, as in a rolling deploy.
const warmKept = 10 * time.Minute

var errWarmTurnLost = errors.New("another worker has taken over")

// warmOnce ends once some worker of the fleet has scheduled the keys of [WarmFrom].
func (a *aggregate) warmOnce(ctx context.Context) {
	var pause time.Duration
	for wake.Sleep(ctx, pause) {
		isDone, err := a.queue.IsWarmed(ctx, a.warmName)
		if err == nil && !isDone {
			isDone, err = a.warmIfOurTurn(ctx)
		}
		if isDone {
			return
		}
		if err != nil && ctx.Err() == nil {
			a.log.Warn().Err(err).Msg("warming failed; will retry")
		}
		pause = min(2*pause+retryAfter, a.worker.opts.Lease)
	}
}

func (a *aggregate) takeWarmTurn(ctx context.Context) (isOurs bool, err error) {
	s := a.worker.store
	return fleet.TakeTurn(ctx, s, s.Keys(a.name), "warming:"+a.warmName, a.worker.self.ID, a.worker.opts.Lease)
}

func (a *aggregate) warmIfOurTurn(ctx context.Context) (isDone bool, err error) {
	if isOurs, err := a.takeWarmTurn(ctx); !isOurs {
		return false, err
	}
	broken := flight.Isolate(func() { err = a.warmAll(ctx) })
	err = cmp.Or(broken, err)
	return err == nil, err
}

// warmAll holds one page of keys at a time.
func (a *aggregate) warmAll(ctx context.Context) error {
	var renewing sync.WaitGroup
	defer renewing.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	renewing.Go(func() {
		for wake.Sleep(ctx, lease.RenewEvery(a.worker.opts.Lease)) {
			if isOurs, err := a.takeWarmTurn(ctx); err == nil && !isOurs {
				stop(errWarmTurnLost)
			}
		}
	})

	const pageSize = store.MaxBatch / 4 // a script of a few milliseconds
	var page []string
	for key, err := range a.warmKeys(ctx) {
		if err != nil {
			return err
		}
		if misfit := cmp.Or(event.CheckKey(key), a.pattern.Check(key)); misfit != nil {
			a.log.Warn().Err(misfit).Msg("a key to warm was left out")
			continue
		}
		page = append(page, key)
		if len(page) == pageSize {
			if err := a.queue.Warm(ctx, page); err != nil {
				return err
			}
			page = page[:0]
		}
	}
	if err := a.queue.Warm(ctx, page); err != nil {
		return err
	}
	return a.queue.NoteWarmed(ctx, a.warmName, min(cmp.Or(a.def.TTL.Duration(), warmKept), warmKept))
}
