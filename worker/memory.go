package worker

import (
	"context"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// gaugeMemory tells the scripts how full Redis is, if they may not ask for themselves.
func (w *Worker) gaugeMemory(ctx context.Context, aggregates []*aggregate) {
	for {
		isNeeded, err := w.store.ScriptsLackInfo(ctx)
		if isNeeded {
			break
		}
		if err == nil || !wake.Sleep(ctx, store.HeartbeatEvery) {
			return
		}
	}
	names := make([]string, len(aggregates))
	for i, a := range aggregates {
		names[i] = a.name
	}
	for {
		pause := store.MemoryEvery
		if err := w.store.NoteMemory(ctx, names); err != nil {
			w.opts.Logger.Debug().Err(err).Msg("Redis's memory not read")
			pause = store.HeartbeatEvery
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
	}
}
