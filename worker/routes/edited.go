package routes

import (
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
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
	paths, _ := fleet.ReadPaths(ctx, r.store, fleet.FeedPasses)
	for _, path := range paths.All {
		dependency := path.Dependency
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
	inTouchSince := time.Now()
	for len(former) > 0 && wake.Sleep(ctx, retryInterval) {
		paths, err := fleet.ReadPaths(ctx, r.store, fleet.FeedPasses)
		if err != nil {
			inTouchSince = time.Now()
		}
		if time.Since(inTouchSince) < fleet.SilentAfter {
			continue
		}
		former = slices.DeleteFunc(former, func(old fleet.Dependency) (isGone bool) {
			i := slices.IndexFunc(paths.All, func(path fleet.Path) bool { return path.ID() == old.ID() })
			if i < 0 { // a worker has retired it
				return true
			}
			if !paths.All[i].IsSilent || proof.Retire(ctx, r.store, old) != nil {
				return false
			}
			r.log.Info().Str("was", old.Name).Msg("route changed; invalidating all keys of its targets")
			return true
		})
	}
}
