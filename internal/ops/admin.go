// Package ops answers an operator's questions about a fleet, and carries out
// pause, resume and purge. Its types are the JSON of both the command line and
// the HTTP API.
package ops

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/spelling"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// ErrUnknownAggregate means that no worker has announced the aggregate, and that
// Redis holds nothing of it.
var ErrUnknownAggregate = errors.New("unknown aggregate")

// A Fleet is the workers and aggregates of one namespace.
type Fleet struct{ store *store.Store }

// New returns the Fleet that works on s.
func New(s *store.Store) Fleet { return Fleet{s} }

// Aggregates lists the aggregates that workers have announced, in order.
func (f Fleet) Aggregates(ctx context.Context) ([]string, error) {
	catalog, err := f.catalog(ctx)
	return slices.Sorted(maps.Keys(catalog)), err
}

// A survey is what the fleet knows of one aggregate.
type survey struct {
	name       string
	definition store.Definition // zero if no worker has announced it
	stats      queue.Stats
	workers    []fleet.Worker // the live ones that handle it
	hint       string         // for a name that no worker has announced
	redis      condition      // only Inspect asks for it
}

// survey refuses a name that means nothing, so that a slip never passes for success.
func (f Fleet) survey(ctx context.Context, aggregate string) (survey, error) {
	s := survey{name: aggregate}
	if err := event.CheckAggregate(aggregate); err != nil {
		return s, err
	}
	catalog, err := f.catalog(ctx)
	if err != nil {
		return s, err
	}
	if s.stats, err = queue.Of(f.store, aggregate).Stats(ctx); err != nil {
		return s, err
	}
	var announced bool
	s.definition, announced = catalog[aggregate]
	if !announced {
		s.hint = didYouMean(aggregate, maps.Keys(catalog))
		if !s.stats.IsKnown {
			return s, fmt.Errorf("%w %q: no worker handles it, and Redis holds nothing of it%s", ErrUnknownAggregate, aggregate, s.hint)
		}
	}
	s.workers, err = f.workersOf(ctx, aggregate)
	return s, err
}

// catalog refuses data that is yet to be converted, of which little could be told.
func (f Fleet) catalog(ctx context.Context) (map[string]store.Definition, error) {
	if err := f.store.RequireFormat(ctx); err != nil {
		return nil, err
	}
	return fleet.Catalog(ctx, f.store)
}

func handling(workers []fleet.Worker, aggregate string) (found []fleet.Worker) {
	for _, w := range workers {
		if _, ok := w.Aggregates[aggregate]; ok {
			found = append(found, w)
		}
	}
	return found
}

// didYouMean returns a clause that offers the known name nearest to name, if one is near.
func didYouMean(name string, known iter.Seq[string]) string {
	if near := spelling.Nearest(name, known); near != "" {
		return fmt.Sprintf("; did you mean %q?", near)
	}
	return ""
}
