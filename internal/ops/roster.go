package ops

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/internal/store/fleet"
)

// A roster sorts the workers by whether they still run.
type roster struct {
	live, lost []fleet.Worker
	redis      condition // of the server that has their heartbeats
}

func (f Fleet) roster(ctx context.Context) (roster, error) {
	live, err := fleet.Workers(ctx, f.store)
	if err != nil {
		return roster{}, err
	}
	return f.rosterAround(ctx, live)
}

func (f Fleet) rosterAround(ctx context.Context, live []fleet.Worker) (r roster, err error) {
	r.live = live
	if r.lost, err = fleet.LostWorkers(ctx, f.store); err != nil {
		return r, err
	}
	if r.redis, err = conditionOf(f.store.Condition(ctx, f.store.Fleet())); err != nil {
		return r, err
	}
	if r.redis.isReadOnly && len(r.lost) > 0 {
		r.pardonSilenced()
	}
	return r, nil
}

// pardonSilenced takes those for live that were heard until Redis stopped taking writes.
func (r *roster) pardonSilenced() {
	all := slices.Concat(r.live, r.lost)
	lastWrite := slices.MaxFunc(all, bySeen).Seen
	r.live, r.lost = nil, nil
	for _, w := range all {
		if lastWrite.Sub(w.Seen) <= fleet.WorkerPatience {
			r.live = append(r.live, w)
		} else {
			r.lost = append(r.lost, w)
		}
	}
}

func bySeen(a, b fleet.Worker) int { return a.Seen.Compare(b.Seen) }

// missed returns the lost workers whose place no newer one has taken, the last first. A live
// worker makes up for one loss only, so that a process which keeps crashing raises the alarm.
func (r roster) missed() (missed []fleet.Worker) {
	successors := slices.Clone(r.live)
	for _, lost := range slices.Backward(slices.SortedFunc(slices.Values(r.lost), bySeen)) {
		takesOver := func(w fleet.Worker) bool {
			return w.Started.After(lost.Seen) && slices.Equal(slices.Sorted(maps.Keys(w.Aggregates)), slices.Sorted(maps.Keys(lost.Aggregates)))
		}
		if i := slices.IndexFunc(successors, takesOver); i >= 0 {
			successors = slices.Delete(successors, i, i+1)
		} else {
			missed = append(missed, lost)
		}
	}
	return missed
}

func listLost(workers, missed []fleet.Worker) []Worker {
	list := listWorkers(workers)
	for i, lost := range list {
		list[i].Replaced = !slices.ContainsFunc(missed, func(w fleet.Worker) bool { return w.ID == lost.ID })
	}
	return list
}

func lostWarning(missed []fleet.Worker) []string {
	if len(missed) == 0 {
		return nil
	}
	last := missed[0]
	who := "the worker " + last.ID
	if len(missed) > 1 {
		who = fmt.Sprintf("%d workers, the last of them %s,", len(missed), last.ID)
	}
	return []string{fmt.Sprintf("%s fell silent %s ago without shutting down; look for a crash, a kill for memory, or a lost connection to Redis",
		who, Brief(last.SilentFor.Round(time.Second)))}
}

// workersOf returns the live workers that handle an aggregate. Only if there is none does it ask why.
func (f Fleet) workersOf(ctx context.Context, aggregate string) ([]fleet.Worker, error) {
	live, err := fleet.Workers(ctx, f.store)
	if found := handling(live, aggregate); err != nil || len(found) > 0 {
		return found, err
	}
	r, err := f.rosterAround(ctx, live)
	return handling(r.live, aggregate), err
}
