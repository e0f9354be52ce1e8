package proof

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
)

// A wait takes one barrier through the feeds and the sources of some aggregates.
type wait struct {
	*Barrier
	ticket
	users   int // guarded by Barrier.mu
	awaited atomic.Pointer[string]
}

func (w *wait) await(format string, args ...any) { w.awaited.Store(new(fmt.Sprintf(format, args...))) }

func unsettled(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnsettled, fmt.Sprintf(format, args...))
}

func (w *wait) run(ctx context.Context, aggregates []string, drain bool) (Reached, error) {
	r := run{wait: w, paths: w.paths}
	return r.run(ctx, aggregates, drain)
}

// A run is one try of a wait. Readers that come late may start another.
type run struct {
	*wait
	paths fleet.Paths
	blind []string // aggregates that can change unseen
}

func (w *run) run(ctx context.Context, aggregates []string, drain bool) (reached Reached, err error) {
	if w.rejoining > 0 {
		w.await("workers, routes and outboxes to report to a Redis that is new or was emptied")
		if !wake.Sleep(ctx, w.rejoining) {
			return reached, context.Cause(ctx)
		}
		if w.paths, err = fleet.ReadPaths(ctx, w.store, fleet.FeedPasses); err != nil {
			return reached, err
		}
	}
	path := w.pathTo(aggregates)
	if err := w.passFeeds(ctx, path); err != nil {
		return reached, err
	}
	for _, aggregate := range path {
		if drain || w.isSource(aggregate, path) {
			if err := w.drain(ctx, aggregate, path); err != nil {
				return reached, err
			}
		}
	}
	if w.blind == nil {
		reached.AsOf = w.barrier.Time()
	}
	reached.IsBlind = slices.Contains(w.blind, aggregates[0])
	return reached, nil
}

// pathTo lists the aggregates and all their sources, each after its own.
func (w *run) pathTo(aggregates []string) (path []string) {
	isSeen := map[string]bool{}
	var visit func(aggregate string)
	visit = func(aggregate string) {
		if isSeen[aggregate] {
			return
		}
		isSeen[aggregate] = true
		for _, dependency := range w.paths.All {
			if dependency.Kind == fleet.SourceDependency && dependency.Reaches(aggregate) {
				visit(dependency.Name)
			}
		}
		path = append(path, aggregate)
	}
	for _, aggregate := range aggregates {
		visit(aggregate)
	}
	return path
}

func (w *run) isSource(aggregate string, path []string) bool {
	return slices.ContainsFunc(w.paths.All, func(dependency fleet.Path) bool {
		return dependency.Kind == fleet.SourceDependency && dependency.Name == aggregate && slices.ContainsFunc(path, dependency.Reaches)
	})
}
