package proof

import (
	"context"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// Nothing announces that an aggregate has caught up, so a wait polls.
const slowestPoll = 20 * time.Millisecond

// A stage is one thing that an aggregate must have done with what it had at a first reading.
type stage struct {
	doing  string
	isDone func(now, first queue.Progress) bool
}

var stages = []stage{
	// Until then one may have kept a change from a dependent. When they agree, they invalidate all.
	{"its replicas to agree on its definition", func(now, _ queue.Progress) bool { return !now.MixedWirings }},
	{"its rebuilds", isRebuilt},
	{"its on_change", queue.Progress.HasForwarded},
}

// drain waits until an aggregate has rebuilt what it owes now, and has told its dependents.
func (w *wait) drain(ctx context.Context, aggregate string, path []string) error {
	q, workerChecked := queue.Of(w.store, aggregate), time.Now()
	progress, err := await(ctx, q, stages, func(stage stage, progress, first queue.Progress) error {
		if time.Since(workerChecked) >= fleet.HeartbeatEvery {
			if isHandled, err := fleet.IsHandled(ctx, w.store, aggregate); err == nil && !isHandled {
				return unsettled("%s has work, and no worker handles it; if it is gone for good, run `settle purge %[1]s`", aggregate)
			}
			workerChecked = time.Now()
		}
		return w.judge(aggregate, stage, progress, first)
	})
	for _, dependent := range path {
		if cause, isHeld := progress.Held[dependent]; isHeld && err == nil {
			return unsettled("%s holds invalidations for %s, since Redis refuses its stream: %s", aggregate, dependent, cause)
		}
	}
	return err
}

// Marked waits until the events that an aggregate has now have reached their keys.
func Marked(ctx context.Context, q *queue.Queue) error {
	_, err := await(ctx, q, []stage{{isDone: queue.Progress.HasMarked}}, nil)
	return err
}

// Rebuilt waits until those keys have been rebuilt too.
func Rebuilt(ctx context.Context, q *queue.Queue) error {
	_, err := await(ctx, q, []stage{{isDone: isRebuilt}}, nil)
	return err
}

func isRebuilt(now, first queue.Progress) bool { return now.HasMarked(first) && !now.OwesFrom(first) }

// await takes an aggregate through stages. While one is not done, check, if set, may give up.
func await(ctx context.Context, q *queue.Queue, stages []stage, check func(s stage, now, first queue.Progress) error) (now queue.Progress, err error) {
	now, err = q.Progress(ctx)
	for next, voided := 0, now.Voided; next < len(stages) && err == nil; {
		stage, first := stages[next], now
		if !stage.isDone(now, first) {
			err = wake.Until(ctx, slowestPoll, func() (isDone bool, err error) {
				if now, err = q.Progress(ctx); err != nil || stage.isDone(now, first) {
					return true, err
				}
				if check != nil {
					err = check(stage, now, first)
				}
				return false, err
			})
		}
		// A void comes after the events that it stands for, so it is awaited too.
		next++
		if now.Voided != voided {
			next, voided = 0, now.Voided
		}
	}
	return now, err
}

// judge returns an error if there is no use in waiting, and else notes what is awaited.
func (w *wait) judge(aggregate string, stage stage, progress, first queue.Progress) error {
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
