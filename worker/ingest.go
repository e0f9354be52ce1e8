package worker

import (
	"context"
	"slices"
	"strconv"
	"sync"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wire"
)

// ingest reads the aggregates' events and marks them, until taking ends.
func (w *Worker) ingest(taking, talking context.Context, aggregates []*aggregate) {
	// Two readers, so that Redis serves one while the other folds its batch. A
	// Cluster needs one for each aggregate, since a read may name only one slot.
	shares := [][]*aggregate{aggregates, aggregates}
	if w.store.Sharded() || len(aggregates) == 0 {
		shares = slices.Collect(slices.Chunk(aggregates, 1))
	}
	connections := w.store.NewReader(w.self.ID, len(shares))
	defer connections.Close()

	_, _ = prepare(taking, aggregates) // the loops try again, and report what fails
	w.health.enter(nil)
	var loops sync.WaitGroup
	for i, share := range shares {
		r := &reader{Reader: connections, name: "ingest " + strconv.Itoa(i), health: w.health, aggregates: share}
		loops.Go(func() { r.run(taking, talking) })
	}
	loops.Wait()
}

// prepare returns the aggregates that can be read. One whose keys are broken is
// left out, so that it does not fail the others' reads.
func prepare(ctx context.Context, aggregates []*aggregate) (ready []*aggregate, err error) {
	for _, a := range aggregates {
		if !a.prepared.Load() {
			if err := a.queue.Prepare(ctx, a.warm); store.IsOutage(err) {
				return nil, err
			} else if err != nil {
				a.trouble("prepare", err)
				continue
			}
			a.prepared.Store(true)
			a.sweep.Raise()
		}
		ready = append(ready, a)
	}
	return ready, nil
}

// mark folds entries by key, and marks them. If that fails they stay pending, and
// upkeep reclaims them.
func (a *aggregate) mark(ctx context.Context, entries []store.Entry) {
	defer a.stir()
	var (
		batch              store.Batch
		accepted, rejected int
		cause              error
	)
	for _, entry := range entries {
		inv, err := wire.FromEntry(a.name, entry.Fields)
		if err == nil && !inv.All && inv.Prefix == "" {
			err = a.pattern.Check(inv.Key)
		}
		if err != nil {
			batch.Reject(entry, err)
			rejected, cause = rejected+1, err
			continue
		}
		batch.Add(entry, inv)
		accepted += entry.Count()
	}
	if err := a.queue.Mark(ctx, &batch, a.due.Set); err != nil {
		a.trouble("mark", err)
		return
	}
	if batch.Walks() {
		a.walk.Raise()
	}
	if rejected > 0 {
		a.log.Warn().Err(cause).Int("events", rejected).Msg("events rejected")
	}
	if hook := a.worker.opts.Hooks.Events; hook != nil && len(entries) > 0 {
		hook(a.name, accepted, rejected)
	}
}
