package routes

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// An edit gives a route with no name a new derived one, and settled reads would wait for its old self
// for ever. So a new route retires those with no name that its source had, if it reaches all of their targets.

// longestDeploy is how long it waits for them to go. One that lives on is another app's.
const longestDeploy = 15 * time.Minute

// formerSelves must be called before the route's own dependency is noted. In doubt there are none, and `settle retire` is left.
func (r *route) formerSelves(ctx context.Context, siblings []*route) (former []fleet.Dependency) {
	derived := regexp.MustCompile("^" + regexp.QuoteMeta(r.source.topic) + "-[0-9a-f]{8}$")
	if !derived.MatchString(r.name) {
		return nil
	}
	dependencies, _ := fleet.Dependencies(ctx, r.store)
	for _, dependency := range dependencies {
		isRunHere := slices.ContainsFunc(siblings, func(sibling *route) bool { return sibling.name == dependency.Name })
		hasOtherTargets := slices.ContainsFunc(dependency.Targets, func(target string) bool {
			return target == "" || !r.answerer.Dependency.Reaches(target) // the first stands for every aggregate
		})
		switch {
		case dependency.Kind != fleet.RouteDependency || !derived.MatchString(dependency.Name):
		case dependency.Name == r.name: // it is not new
			return nil
		case !isRunHere && !hasOtherTargets:
			former = append(former, dependency)
		}
	}
	return former
}

// replace retires each of those routes once no process runs it.
func (r *route) replace(ctx context.Context, former []fleet.Dependency) {
	ctx, cancel := context.WithTimeout(ctx, longestDeploy)
	defer cancel()
	for len(former) > 0 && wake.Sleep(ctx, reportInterval) {
		feeds, err := fleet.Feeds(ctx, r.store)
		former = slices.DeleteFunc(former, func(dependency fleet.Dependency) bool {
			isRunning := slices.ContainsFunc(feeds, func(feed fleet.Feed) bool { return feed.IsOf(dependency) && !feed.IsDown() })
			if err != nil || isRunning {
				return false
			}
			return r.retire(ctx, dependency) == nil
		})
	}
}

// retire first invalidates the targets, since messages that the route left unread may be gone.
func (r *route) retire(ctx context.Context, old fleet.Dependency) error {
	if err := r.deliver(ctx, store.Wiring{}.Missed(store.Wiring{Dependents: old.Targets})); err != nil {
		return err
	}
	dropped, err := fleet.DropDependencies(ctx, r.store, func(dependency fleet.Dependency) bool { return dependency.String() == old.String() })
	if dropped > 0 && err == nil {
		r.log.Info().Str("was", old.Name).Msg("route changed; invalidating all keys of its targets")
	}
	return err
}
