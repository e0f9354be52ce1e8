package worker

import (
	"context"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store"
)

// ingest reads the aggregates' events and marks them, until claimCtx ends.
func (w *Worker) ingest(claimCtx, redisCtx context.Context, aggregates []*aggregate) {
	_, _ = prepare(claimCtx, aggregates) // the loops try again, and report what fails
	w.health.enter(nil)
	if foundSharded := w.read(claimCtx, redisCtx, readGroups(aggregates, w.store.Sharded())); foundSharded {
		w.opts.Logger.Info().Msg("Redis is sharded behind its address; reading each aggregate on a connection of its own")
		w.read(claimCtx, redisCtx, readGroups(aggregates, true))
	}
}

// read runs a reader for each group, until claimCtx ends or Redis refuses a group for spanning shards.
func (w *Worker) read(claimCtx, redisCtx context.Context, groups [][]*aggregate) (foundSharded bool) {
	connections := w.store.NewReader(w.self.ID, len(groups))
	defer connections.Close()
	loops, ctx := errgroup.WithContext(claimCtx)
	for i, group := range groups {
		r := &reader{Reader: connections, name: "ingest " + strconv.Itoa(i), health: w.health, aggregates: group}
		loops.Go(func() error { return r.run(ctx, redisCtx) })
	}
	return loops.Wait() != nil
}

// streamsPerRead bounds what an event costs: Redis looks at every stream of the read that it ends.
const streamsPerRead = 64

// readGroups returns the aggregates of each reader.
func readGroups(aggregates []*aggregate, sharded bool) (groups [][]*aggregate) {
	if sharded { // a read may name only one slot
		return slices.Collect(slices.Chunk(aggregates, 1))
	}
	// Two readers for each, so that Redis serves one while the other folds its batch.
	for group := range slices.Chunk(aggregates, streamsPerRead) {
		groups = append(groups, group, group)
	}
	return groups
}

// prepare returns the aggregates that can be read. One whose keys are broken is
// left out, so that it does not fail the others' reads.
func prepare(ctx context.Context, aggregates []*aggregate) (ready []*aggregate, err error) {
	for _, a := range aggregates {
		if !a.prepared.Load() {
			if err := a.queue.Prepare(ctx, a.warm); store.IsOutage(err) {
				return nil, err
			} else if err != nil {
				a.logRetry("prepare", err)
				continue
			}
			a.prepared.Store(true)
			a.sweep.Raise()
			a.worker.rejoin.Raise()
		}
		ready = append(ready, a)
	}
	return ready, nil
}

// mark folds entries by key, and marks them. If that fails they stay pending, and
// upkeep reclaims them.
func (a *aggregate) mark(ctx context.Context, entries []store.Entry) {
	defer a.scheduleSweep()
	var (
		batch              store.Batch
		accepted, rejected int
		cause              error
	)
	if a.tenant != nil {
		batch.Tenant = a.tenantOf
	}
	hasTags := func(string) bool { return a.def.Tags }
	for _, entry := range entries {
		inv, err := wire.FromEntry(a.name, entry.Fields, hasTags)
		if err == nil && inv.IsOneKey() {
			err = a.fitsAnyReplica(ctx, inv.Key)
		}
		if err != nil {
			batch.Reject(entry, err)
			rejected, cause = rejected+1, err
			continue
		}
		batch.Add(entry, inv)
		accepted += entry.Count()
	}
	marked := func(next time.Duration, outgoing string) {
		a.due.Set(next)
		a.forwardSoon(outgoing)
	}
	if err := a.queue.Mark(ctx, &batch, marked); err != nil {
		a.logRetry("mark", err)
		return
	}
	if batch.Walks() {
		a.walk.Raise()
	}
	if rejected > 0 {
		a.log.Warn().Err(cause).Int("events", rejected).Msg("events rejected")
	}
	if hook := a.worker.opts.Hooks.Events; hook != nil && len(entries) > 0 {
		a.callHook(1, func(int) { hook(a.name, accepted, rejected) })
	}
}
