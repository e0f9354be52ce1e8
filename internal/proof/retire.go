package proof

import (
	"context"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

// ByName returns a list of aggregates in order, with every one that the fleet knows in place of the empty name.
func ByName(ctx context.Context, s *store.Store, aggregates []string) ([]string, error) {
	if slices.Contains(aggregates, "") {
		catalog, err := fleet.Catalog(ctx, s)
		if err != nil {
			return nil, err
		}
		aggregates = slices.AppendSeq(slices.Clone(aggregates), maps.Keys(catalog))
	}
	names := slices.Compact(slices.Sorted(slices.Values(aggregates)))
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}

// Retire forgets a feed that is gone for good. It first voids what that fed, since changes may have been left in it.
func Retire(ctx context.Context, s *store.Store, gone fleet.Dependency) error {
	fed, err := ByName(ctx, s, gone.FedAggregates())
	if err != nil {
		return err
	}
	invs := make([]event.Invalidation, len(fed))
	for i, aggregate := range fed {
		invs[i] = event.Invalidation{Aggregate: aggregate, All: true, Reason: "a feed was retired"}
	}
	if _, err := delivery.Emit(ctx, s, invs, 0); err != nil {
		return err
	}
	return fleet.DropDependency(ctx, s, gone)
}

// RetireRemoved forgets the feeds that a deploy has replaced or removed, and returns the latter. One that has
// only died stays. The caller must have been in touch with Redis for fleet.SilentAfter, so that silence means something.
func RetireRemoved(ctx context.Context, s *store.Store, paths fleet.Paths) (removed []fleet.Dependency, err error) {
	var workers []fleet.Worker
	for _, path := range paths.All {
		if !path.IsSilent {
			continue
		}
		if workers == nil && path.Beside != nil {
			if workers, err = fleet.Workers(ctx, s); err != nil {
				return removed, err
			}
		}
		switch {
		case slices.ContainsFunc(paths.All, func(other fleet.Path) bool { return other.Succeeds(path) }):
			err = fleet.DropDependency(ctx, s, path.Dependency)
		case isRemoved(path, paths, workers), isOfOtherDatabase(path, paths, workers):
			removed, err = append(removed, path.Dependency), Retire(ctx, s, path.Dependency)
		}
		if err != nil {
			return removed, err
		}
	}
	return removed, nil
}

// isOfOtherDatabase reports whether an outbox has the name of a live one, on the database from which its aggregates are now built.
func isOfOtherDatabase(path fleet.Path, paths fleet.Paths, workers []fleet.Worker) bool {
	for _, other := range paths.All {
		if other.String() != path.String() || other.IsSilent || other.Pass.Source == "" || other.Pass.Source == path.Pass.Source {
			continue
		}
		for _, w := range workers {
			if slices.ContainsFunc(path.Beside, func(aggregate string) bool { return w.Sources[aggregate].Identity == other.Pass.Source }) {
				return true
			}
		}
	}
	return false
}

// isRemoved reports whether the workers that ran a feed have all given way to newer ones, which do not.
func isRemoved(path fleet.Path, paths fleet.Paths, workers []fleet.Worker) bool {
	isStarting := func(other fleet.Path) bool {
		return other.String() == path.String() && !other.IsSilent && other.Pass.Barrier == 0
	}
	if slices.ContainsFunc(paths.All, isStarting) {
		return false
	}
	// After a crash, a worker that ran beside it may just be of another kind.
	since := path.Started
	if !path.HasLeft {
		since = path.Seen.UTC()
	}
	hasSuccessor := false
	for _, w := range workers {
		isBeside := slices.ContainsFunc(path.Beside, w.Handles)
		if isBeside && !w.Started.After(since) || path.Kind == fleet.SourceDependency && w.Handles(path.Name) {
			return false
		}
		hasSuccessor = hasSuccessor || isBeside
	}
	return hasSuccessor
}
