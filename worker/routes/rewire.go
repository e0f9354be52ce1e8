package routes

import (
	"context"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// wiringPatience outlasts the time between a live replica's reports.
const wiringPatience = reportInterval * 3 / 2

// A sharedSource is one whose messages replicas divide among themselves, even while they
// define its routes differently. An old replica then takes messages that a new target needed.
type sharedSource struct {
	name        string
	targets     []event.Target
	definitions []string // of its routes
}

// sharedName names what an edited route still shares with its old self, if anything.
func sharedName(spec Route) string {
	switch {
	case spec.Source.kind == "channel":
		return "" // every replica gets every message
	case spec.Name != "":
		return "route " + spec.Name
	case spec.Source.kind == "topic":
		return "topic " + spec.Source.topic // the subscriber's group is the app's own
	}
	return "" // its consumer group is named for its definition
}

// share needs r.mu. Routes with no name on one topic cannot be told apart from one
// deploy to the next, so they count as one.
func (r *Router) share(added *route, name string, spec Route) {
	if name == "" {
		return
	}
	if r.shared[name] == nil {
		r.shared[name] = &sharedSource{name: name}
	}
	added.shared = r.shared[name]
	added.shared.targets = append(added.shared.targets, spec.Invalidate...)
	added.shared.definitions = append(added.shared.definitions, derivedName(spec))
	slices.Sort(added.shared.definitions)
}

// rewire ends a deploy: it invalidates what a replica with other targets, now gone, may have missed.
func (r *route) rewire(ctx context.Context) error {
	if r.shared == nil {
		return nil
	}
	wiring := store.NewWiring("", r.shared.targets, r.shared.definitions...)
	rewired, err := fleet.RewireRoute(ctx, r.store, r.shared.name, wiring, wiringPatience, r.deliver)
	if rewired && err == nil {
		r.log.Info().Msg("route changed; invalidating all keys of its targets")
	}
	return err
}
