package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

// The kinds of Dependency. The first two are also those of a Feed.
const (
	RouteDependency  = "route"
	OutboxDependency = "outbox"
	SourceDependency = "on_change"
)

// A Dependency says that changes reach some aggregates through a route, an outbox or another
// aggregate. It does not lapse when its process dies: values must then be unproved, and a settled read must
// fail, rather than pass the changes by.
type Dependency struct {
	Kind    string   `json:"kind"`
	Name    string   `json:"name"`
	Wiring  string   `json:"wiring,omitempty"` // tells apart replicas whose settings differ
	Targets []string `json:"targets"`          // the empty name stands for every aggregate
	// Fed are those of an outbox's targets that it is known to feed. Only their proofs wait for it.
	Fed []string `json:"fed,omitempty"`
	// NoEnd says that there is no telling exactly when the feed has caught up, as on Pub/Sub.
	NoEnd bool `json:"no_end,omitempty"`

	// Beside are targets whose workers run the feed too. Newer workers of theirs that do not show that a deploy has removed it.
	Beside  []string  `json:"beside,omitempty"`
	Started time.Time `json:"started,omitzero"` // when the replica did that has noted this
}

// ID differs between the wirings of one feed.
func (d Dependency) ID() string { return d.Kind + " " + d.Name + " " + d.Wiring }

func (d Dependency) String() string { return d.Kind + " " + d.Name }

// Reaches reports whether the dependency may invalidate the aggregate.
func (d Dependency) Reaches(aggregate string) bool { return isAmong(aggregate, d.Targets) }

// Feeds reports whether the aggregate's values are unproved without it.
func (d Dependency) Feeds(aggregate string) bool { return isAmong(aggregate, d.FedAggregates()) }

// FedAggregates lists those that it feeds. The empty name stands for every aggregate.
func (d Dependency) FedAggregates() []string {
	if d.Kind == OutboxDependency {
		return d.Fed
	}
	return d.Targets
}

func isAmong(aggregate string, names []string) bool {
	return slices.Contains(names, aggregate) || slices.Contains(names, "")
}

// The key has this name in stored data.
func dependenciesKey(s *store.Store) string { return s.Fleet().Named("leads") }

var noteScript = script.New(files, "note")

// NoteDependency records a dependency, and that a process runs it. Call it every NoteEvery.
func NoteDependency(ctx context.Context, s *store.Store, d Dependency) error {
	return note(ctx, s, d, "")
}

// NoteLeaving says that a process which ran a dependency is shutting down in good order.
func NoteLeaving(ctx context.Context, s *store.Store, d Dependency) error {
	return note(ctx, s, d, leftMark)
}

func note(ctx context.Context, s *store.Store, d Dependency, mark string) error {
	_, err := noteScript.Run(ctx, s.Redis(), []string{dependenciesKey(s), barrierKey(s), s.Fleet().Absent()}, d.ID(), store.JSON(d), mark)
	return err
}

// DropDependencies deletes the dependencies that match, and returns how many did.
func DropDependencies(ctx context.Context, s *store.Store, match func(Dependency) bool) (dropped int, err error) {
	paths, err := ReadPaths(ctx, s, FeedPasses)
	for _, path := range paths.All {
		if err == nil && match(path.Dependency) {
			dropped++
			err = DropDependency(ctx, s, path.Dependency)
		}
	}
	return dropped, err
}

// DropDependency deletes one wiring of one.
func DropDependency(ctx context.Context, s *store.Store, d Dependency) error {
	_, passed := BarrierChannels(s)
	rdb, id := s.Redis(), d.ID()
	return errors.Join(
		rdb.HDel(ctx, dependenciesKey(s), id).Err(), rdb.HDel(ctx, passesKey(s, d), id).Err(),
		rdb.HDel(ctx, barrierKey(s), seenField+id).Err(), rdb.Publish(ctx, passed, id).Err(),
	)
}
