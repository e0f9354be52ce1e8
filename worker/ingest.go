package worker

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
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
	reader := w.store.NewReader(w.self.ID, len(shares))
	defer reader.Close()

	_, _ = prepare(taking, aggregates) // the loops try again, and report what fails
	w.health.enter(nil)
	var loops sync.WaitGroup
	for i, share := range shares {
		loops.Go(func() { w.read(taking, talking, reader, share, "ingest "+strconv.Itoa(i)) })
	}
	loops.Wait()
}

// prepare returns the aggregates that can be read. One whose keys are broken is
// left out, so that it does not fail the others' reads.
func prepare(ctx context.Context, aggregates []*aggregate) (map[*store.Queue]*aggregate, error) {
	ready := make(map[*store.Queue]*aggregate, len(aggregates))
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
		ready[a.queue] = a
	}
	return ready, nil
}

func (w *Worker) read(taking, talking context.Context, reader *store.Reader, aggregates []*aggregate, loop string) {
	var (
		ready    map[*store.Queue]*aggregate
		queues   []*store.Queue
		prepared time.Time
		size     readSize
	)
	for taking.Err() == nil {
		var (
			read map[*store.Queue][]store.Entry
			err  error
		)
		if len(ready) < len(aggregates) && time.Since(prepared) > time.Second {
			ready, err = prepare(taking, aggregates)
			queues, prepared = slices.Collect(maps.Keys(ready)), time.Now()
		}
		if len(queues) > 0 {
			// Not taking: events that Redis has handed over should be marked.
			read, err = reader.Read(talking, queues, size.next())
		}
		if taking.Err() == nil && !store.IsStreamGone(err) {
			w.health.observe(loop, err)
		}
		if err != nil {
			// Redis may have lost the group, or the reply with events in it.
			for _, a := range aggregates {
				a.prepared.Store(false)
			}
			ready, queues, prepared = nil, nil, time.Time{}
		}
		if len(queues) == 0 {
			wake.Sleep(taking, retryAfter)
			continue
		}

		// Small batches first, so that a storm holds up no quiet aggregate.
		for _, q := range slices.SortedFunc(maps.Keys(read), func(p, q *store.Queue) int { return len(read[p]) - len(read[q]) }) {
			ready[q].mark(talking, read[q])
			size.saw(read[q])
		}
	}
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
