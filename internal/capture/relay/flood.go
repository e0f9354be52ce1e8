package relay

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/queue"
)

// One UPDATE can name far more keys than anyone has read, and each would be built. To invalidate all builds only the stored ones.

const (
	// A batch with this many keys of one aggregate is part of a bulk change, which is over after a pause.
	leastBulk, bulkPause = 1000, 2 * time.Second
	// A bulk change is a flood once it has this many keys, and this many times the stored ones.
	leastFlood, floodFactor = 4000, 2
)

// A bulk is the batches of one aggregate that have come in a row.
type bulk struct {
	keys, stored int // stored when it began
	last         time.Time
}

type floods struct {
	mu    sync.Mutex
	bulks map[string]*bulk // of the aggregates that the relay has rules for
}

// stemFloods replaces the invalidations of an aggregate that is flooded with one of all its keys.
func (r *Relay) stemFloods(ctx context.Context, invs []event.Invalidation) []event.Invalidation {
	if len(invs) < leastBulk || !r.spec.WatchesTables() {
		return invs
	}
	targets := map[string]map[string]bool{}
	for _, inv := range invs {
		if targets[inv.Aggregate] == nil {
			targets[inv.Aggregate] = map[string]bool{}
		}
		targets[inv.Aggregate][inv.Key+inv.Prefix+inv.Tag] = true
	}
	for aggregate, its := range targets {
		if len(its) < leastBulk || !r.spec.Feeds(aggregate) || !r.isFlooded(ctx, aggregate, len(its)) {
			continue
		}
		isIts := func(inv event.Invalidation) bool { return inv.Aggregate == aggregate }
		all := event.Invalidation{Aggregate: aggregate, All: true, Reason: invs[slices.IndexFunc(invs, isIts)].Reason}
		invs = append(slices.DeleteFunc(invs, isIts), all)
	}
	return invs
}

func (r *Relay) isFlooded(ctx context.Context, aggregate string, keys int) bool {
	r.floods.mu.Lock()
	defer r.floods.mu.Unlock()
	b := r.floods.bulks[aggregate]
	if b == nil || time.Since(b.last) > bulkPause {
		q := queue.Of(r.store, aggregate)
		if needsEachKey, err := q.LeadsToSideEffects(ctx); needsEachKey || err != nil {
			return false
		}
		stored, err := q.CountKeys(ctx)
		if err != nil {
			return false
		}
		b = &bulk{stored: stored}
		r.floods.bulks[aggregate] = b
	}
	b.keys, b.last = b.keys+keys, time.Now()
	return b.keys > max(leastFlood, floodFactor*b.stored)
}
