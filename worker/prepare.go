package worker

import (
	"context"
	"errors"
	"time"

	"github.com/settle/settle/internal/store/migrate"
	"github.com/settle/settle/internal/store/queue"
)

func (w *Worker) migration(isStarting bool) migrate.Migration {
	lastSaid := time.Now()
	return migrate.Migration{Store: w.store, Worker: w.self.ID, Progress: func(aggregate string, keys int) {
		if isStarting {
			w.health.enter(errMigrating)
		}
		if time.Since(lastSaid) >= 5*time.Second {
			w.opts.Logger.Info().Str("aggregate", aggregate).Int("keys", keys).Msg("converting")
			lastSaid = time.Now()
		}
	}}
}

// migrate converts an earlier release's data, or says why it cannot yet.
func (w *Worker) migrate(ctx context.Context) error {
	began := time.Now()
	w.health.observe("heartbeat", nil)
	err := w.migration(true).Run(ctx)
	if err == nil {
		w.opts.Logger.Info().Stringer("took", time.Since(began).Round(time.Millisecond)).Msg("Redis's data is in storage format 2")
	} else if ctx.Err() == nil {
		w.health.explain(err)
	}
	return err
}

// prepare makes Redis ready for the aggregate: at the start, and whenever Redis turns out to have lost something of it.
func (a *aggregate) prepare(ctx context.Context) error {
	a.preparing.Lock()
	defer a.preparing.Unlock()
	if a.isPrepared.Load() {
		return nil
	}
	err := a.queue.Prepare(ctx, a.vet != nil)
	if errors.Is(err, queue.ErrUnprepared) {
		if err = a.worker.migration(false).Open(ctx, a.name, a.def); err == nil {
			err = a.queue.Prepare(ctx, a.vet != nil)
		}
	}
	if err == nil {
		err = a.queue.Warm(ctx, a.warm)
	}
	if err == nil {
		a.isPrepared.Store(true)
		a.sweep.Raise()
		a.mustProveAnew.Store(true)
		a.worker.resurvey.Raise()
		a.worker.rejoin.Raise() // Redis may have forgotten the worker too
	}
	return err
}

// recover takes the error of a call to Redis that will be made again.
func (a *aggregate) recover(ctx context.Context, step string, err error) {
	if errors.Is(err, queue.ErrUnprepared) {
		a.isPrepared.Store(false)
		err = a.prepare(ctx)
	}
	if err != nil && ctx.Err() == nil {
		a.logRetry(step, err)
	}
}
