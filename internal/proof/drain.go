package proof

import (
	"context"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// Nothing announces that an aggregate has caught up, so a wait polls: quickly at first.
const firstPoll, slowestPoll = time.Millisecond, 20 * time.Millisecond

// A stage is one thing that an aggregate must have done with what it had at a first reading.
type stage struct {
	doing  string
	isDone func(now, first store.Progress) bool
}

var stages = []stage{
	// Until then one may have kept a change from a dependent. When they agree, they invalidate all.
	{"its replicas to agree on its definition", func(now, _ store.Progress) bool { return !now.MixedWirings }},
	{"its rebuilds", func(now, first store.Progress) bool { return now.HasMarked(first) && !now.OwesFrom(first) }},
	{"its on_change", func(now, first store.Progress) bool { return now.HasForwarded(first) }},
}

// drain waits until an aggregate has rebuilt what it owes now, and has told its dependents.
func (w *wait) drain(ctx context.Context, aggregate string, path []string) error {
	progress, err := w.store.Progress(ctx, aggregate)
	if err != nil {
		return err
	}
	pause, workerChecked := firstPoll, time.Now()
	for _, stage := range stages {
		for first := progress; !stage.isDone(progress, first); pause = min(2*pause, slowestPoll) {
			if err := w.judge(aggregate, stage, progress, first); err != nil {
				return err
			}
			if time.Since(workerChecked) >= store.HeartbeatEvery {
				if isHandled, err := w.store.IsHandled(ctx, aggregate); err == nil && !isHandled {
					return unsettled("%s has work, and no worker handles it; if it is gone for good, run `settle purge %[1]s`", aggregate)
				}
				workerChecked = time.Now()
			}
			if !wake.Sleep(ctx, pause) {
				return context.Cause(ctx)
			}
			if progress, err = w.store.Progress(ctx, aggregate); err != nil {
				return err
			}
		}
	}
	for _, held := range progress.Held {
		if slices.Contains(path, held.Dependent) {
			return unsettled("%s holds invalidations for %s, since Redis refuses its stream: %s", aggregate, held.Dependent, held.Cause)
		}
	}
	return nil
}

// judge returns an error if there is no use in waiting, and else notes what is awaited.
func (w *wait) judge(aggregate string, stage stage, progress, first store.Progress) error {
	switch owes := progress.OwesFrom(first); {
	case owes && progress.Paused:
		return unsettled("%s is paused, and owes rebuilds", aggregate)
	case owes && progress.Parked && progress.HasMarked(first):
		return unsettled("%s is failing: key %q is parked: %s", aggregate, progress.OwedKey, progress.Error)
	case owes && progress.Error != "":
		w.await("%s, which is failing: key %q: %s", aggregate, progress.OwedKey, progress.Error)
	default:
		w.await("%s: %s", aggregate, stage.doing)
	}
	return nil
}
