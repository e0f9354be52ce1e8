package fleet

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

const (
	// HeartbeatEvery is how often a worker says that it is alive.
	HeartbeatEvery = time.Second
	// WorkerPatience is the silence after which a worker counts as lost.
	WorkerPatience = 5 * HeartbeatEvery
)

// A Worker is one member of the fleet.
type Worker struct {
	Heard
	ID         string                       `json:"id"`
	Host       string                       `json:"host"`
	PID        int                          `json:"pid"`
	Started    time.Time                    `json:"started"`
	Slots      int                          `json:"slots"`
	Aggregates map[string]store.Fingerprint `json:"aggregates"`
	Sources    map[string]Source            `json:"sources,omitempty"`  // by aggregate
	Draining   bool                         `json:"draining,omitempty"` // it reads no more events
}

// Handles reports whether the worker rebuilds the aggregate.
func (w Worker) Handles(aggregate string) bool {
	_, handles := w.Aggregates[aggregate]
	return handles
}

// DependencyOn returns that of the dependents of one of the worker's aggregates.
func (w *Worker) DependencyOn(source string, wiring store.Wiring) Dependency {
	beside := slices.DeleteFunc(slices.Clone(wiring.Dependents), func(name string) bool { return !w.Handles(name) })
	return Dependency{Kind: SourceDependency, Name: source, Wiring: wiring.ID, Targets: wiring.Dependents, Beside: beside, Started: w.Started}
}

// A Source is the database that a worker builds an aggregate from. Both parts are digests.
type Source struct {
	Address  string `json:"address"`
	Identity string `json:"identity,omitempty"` // of what it last found there
}

// YieldsTo reports whether w must stand by, since an older worker builds the aggregate from another database.
// Those with one address never do: after a failover they find the same there, if not at the same moment.
func (w Worker) YieldsTo(other Worker, aggregate string) bool {
	ours, theirs := w.Sources[aggregate], other.Sources[aggregate]
	isElsewhere := ours.Address != "" && theirs.Address != "" && ours.Address != theirs.Address
	isSameDatabase := ours.Identity != "" && ours.Identity == theirs.Identity
	isNewer := cmp.Or(w.Started.Compare(other.Started), cmp.Compare(w.ID, other.ID)) > 0
	return isElsewhere && !isSameDatabase && isNewer
}

// A Pulse is the answer to a heartbeat.
type Pulse struct {
	Silence map[string]time.Duration // of each live worker
	Edition string                   // changes when a worker's details may have
}

// Heartbeat says that a worker is alive. It sends the worker's details and its aggregates'
// definitions if announce is set, or if Redis has lost them.
func Heartbeat(ctx context.Context, s *store.Store, w *Worker, defs map[string]store.Definition, announce bool) (Pulse, error) {
	details, args := "", []any{store.Format, rejoinTime.Milliseconds()}
	if announce {
		details = store.JSON(w)
		for name, def := range defs {
			args = append(args, catalogKey(s), name, store.JSON(def))
			if def.Tags {
				args = append(args, taggedKey(s), name, "1")
			}
			if dependency := w.DependencyOn(name, def.Wiring); dependency.Targets != nil {
				args = append(args, dependenciesKey(s), dependency.ID(), store.JSON(dependency))
			}
		}
	}
	reply, err := workers.beat(ctx, s, w.ID, details, args...)
	if err = cmp.Or(err, s.JudgeFormat(reply.Text())); err != nil {
		return Pulse{}, err
	}
	if isKnown := reply.Bool(); !isKnown {
		return Heartbeat(ctx, s, w, defs, true)
	}
	now, pulse := state.Time(reply.Int()), Pulse{Edition: reply.Text(), Silence: map[string]time.Duration{}}
	for heard := reply.List(); len(heard) > 0; {
		if id, silence := heard.Text(), now.Sub(state.Time(heard.Int())).Duration(); silence <= WorkerPatience {
			pulse.Silence[id] = silence
		}
	}
	return pulse, nil
}

// WorkersChannel is where a worker's ID is published when its details have changed.
func WorkersChannel(s *store.Store) string {
	_, details := workers.keys(s)
	return details
}

// Leave takes a worker out of the registry at once.
func Leave(ctx context.Context, s *store.Store, id string) error {
	heard, details := workers.keys(s)
	pipe := s.Redis().Pipeline()
	pipe.ZRem(ctx, heard, id)
	pipe.HDel(ctx, details, id)
	_, err := pipe.Exec(ctx)
	return cmp.Or(err, s.Redis().Publish(ctx, WorkersChannel(s), id).Err())
}

// Workers lists the live workers.
func Workers(ctx context.Context, s *store.Store) ([]Worker, error) {
	return members[Worker](ctx, s, workers, WorkerPatience)
}

// LostWorkers lists those that lately fell silent without leaving.
func LostWorkers(ctx context.Context, s *store.Store) ([]Worker, error) {
	all, err := members[Worker](ctx, s, workers, workers.remembered)
	return slices.DeleteFunc(all, func(w Worker) bool { return w.SilentFor <= WorkerPatience }), err
}

// IsHandled reports whether a live worker handles the aggregate.
func IsHandled(ctx context.Context, s *store.Store, aggregate string) (bool, error) {
	live, err := Workers(ctx, s)
	return slices.ContainsFunc(live, func(w Worker) bool { return w.Handles(aggregate) }), err
}
