package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/settle/settle/internal/store"
)

// The kinds of Dependency. The first two are also those of a Feed.
const (
	RouteDependency  = "route"
	OutboxDependency = "outbox"
	SourceDependency = "on_change"
)

// A Dependency says that changes reach some aggregates through a route, an outbox or another
// aggregate. It does not lapse when its process dies: a settled read must then fail,
// rather than pass the changes by.
type Dependency struct {
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Wiring  string   `json:"wiring,omitempty"` // the ID of a source's
	Targets []string `json:"targets"`          // the empty name stands for every aggregate
	// NoEnd says that there is no telling when the feed has caught up, as on Pub/Sub.
	NoEnd bool `json:"no_end,omitempty"`
}

func (l Dependency) id() string { return l.Kind + " " + l.Name + " " + l.Wiring }

func (l Dependency) String() string { return l.Kind + " " + l.Name }

// Reaches reports whether the dependency may invalidate the aggregate.
func (l Dependency) Reaches(aggregate string) bool {
	return slices.Contains(l.Targets, aggregate) || slices.Contains(l.Targets, "")
}

// The key has this name in stored data.
func dependenciesKey(s *store.Store) string { return s.Fleet().Named("leads") }

func sourceDependency(source string, w store.Wiring) Dependency {
	return Dependency{Kind: SourceDependency, Name: source, Wiring: w.ID, Targets: w.Dependents}
}

// NoteDependency records a feed's dependency.
func NoteDependency(ctx context.Context, s *store.Store, dependency Dependency) error {
	return s.Redis().HSet(ctx, dependenciesKey(s), dependency.id(), store.JSON(dependency)).Err()
}

// Dependencies lists all dependencies, in a fixed order.
func Dependencies(ctx context.Context, s *store.Store) ([]Dependency, error) {
	stored, err := s.Redis().HGetAll(ctx, dependenciesKey(s)).Result()
	dependencies := make([]Dependency, len(stored))
	for i, id := range slices.Sorted(maps.Keys(stored)) {
		if err := json.Unmarshal([]byte(stored[id]), &dependencies[i]); err != nil {
			return nil, fmt.Errorf("the record of %s: %w", id, err)
		}
	}
	return dependencies, err
}

// DropDependencies deletes the dependencies that match, and returns how many did.
func DropDependencies(ctx context.Context, s *store.Store, match func(Dependency) bool) (dropped int, err error) {
	dependencies, err := Dependencies(ctx, s)
	for _, dependency := range dependencies {
		if err == nil && match(dependency) {
			dropped++
			err = errors.Join(s.Redis().HDel(ctx, dependenciesKey(s), dependency.id()).Err(), s.Redis().HDel(ctx, barrierKey(s), dependency.String()).Err())
		}
	}
	return dropped, err
}
