package relay

import (
	"context"
	"slices"
	"sync"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
)

// An outbox that only a followed query has asked for feeds only such aggregates, so the others need not wait for it.
// But an app may write rows to it all the same. Their aggregates are then fed too, for good.

// mostAlsoFed bounds the names that are kept. Past it, the outbox feeds every aggregate.
const mostAlsoFed = 1000

type alsoFed struct {
	mu    sync.Mutex
	names []string
}

func (r *Relay) readAlsoFed(ctx context.Context) ([]string, error) {
	names, err := fleet.AlsoFed(ctx, r.store, r.name)
	if err == nil {
		r.alsoFed.mu.Lock()
		defer r.alsoFed.mu.Unlock()
		r.alsoFed.names = names
	}
	return names, err
}

// noteFed takes invalidations that are about to be sent, each of which names its aggregate.
func (r *Relay) noteFed(ctx context.Context, invs []event.Invalidation) error {
	r.alsoFed.mu.Lock()
	defer r.alsoFed.mu.Unlock()
	also := fleet.Dependency{Targets: r.alsoFed.names}
	for i, inv := range invs {
		name := inv.Aggregate
		if isRepeat := i > 0 && invs[i-1].Aggregate == name; isRepeat || r.answerer.Dependency.Feeds(name) || also.Reaches(name) {
			continue
		}
		if len(also.Targets) >= mostAlsoFed {
			name = ""
		}
		if err := fleet.NoteAlsoFed(ctx, r.store, r.name, name); err != nil && !r.store.ConcernsOneAggregate(err) {
			return err
		}
		also.Targets = append(slices.Clip(also.Targets), name)
		r.alsoFed.names = also.Targets
	}
	return nil
}
