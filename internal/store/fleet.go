package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

var (
	heartbeatScript = script("heartbeat")
	rollScript      = script("roll")
)

// Format is the version of the layout that this package reads and writes.
const Format = "1"

// ErrFormat means that Redis holds data of a later release.
var ErrFormat = errors.New("unknown storage format")

const (
	// HeartbeatEvery is how often a worker says that it is alive.
	HeartbeatEvery = time.Second
	workerPatience = 5 * HeartbeatEvery
	feedPatience   = 30 * time.Second
)

// A Worker is one member of the fleet.
type Worker struct {
	ID         string            `json:"id"`
	Host       string            `json:"host"`
	PID        int               `json:"pid"`
	Started    time.Time         `json:"started"`
	Slots      int               `json:"slots"`
	Aggregates map[string]string `json:"aggregates"` // with the revision of each
	Seen       time.Time         `json:"-"`
}

// Heartbeat says that a worker is alive, and returns how long each live worker
// has been silent. It sends the worker's details and its aggregates' definitions
// if announce is set, or if Redis has lost them.
func (s *Store) Heartbeat(ctx context.Context, w Worker, defs map[string]Definition, announce bool) (map[string]time.Duration, error) {
	k := s.fleet()
	args := []any{Format, workerPatience.Milliseconds(), w.ID}
	if announce {
		args = append(args, encode(w))
		for name, def := range defs {
			args = append(args, name, encode(def))
		}
	}
	r := replyOf(heartbeatScript.Run(ctx, s.rdb, append(k.roll("workers"), k.catalog(), k.format(), k.absent()), args...))
	if format := r.string(); r.err == nil && format != Format {
		return nil, fmt.Errorf("%w: Redis holds format %.20q under %q, and this release knows format %s; upgrade Settle, or use another namespace",
			ErrFormat, format, s.namespace, Format)
	}
	if r.bool() {
		return s.Heartbeat(ctx, w, defs, true)
	}
	silence := map[string]time.Duration{}
	for r.more() {
		id := r.string()
		silence[id] = Millis(r.int()).Duration()
	}
	return silence, r.err
}

// Leave takes a worker off the roll at once.
func (s *Store) Leave(ctx context.Context, id string) error {
	roll, pipe := s.fleet().roll("workers"), s.rdb.Pipeline()
	pipe.ZRem(ctx, roll[0], id)
	pipe.HDel(ctx, roll[1], id)
	_, err := pipe.Exec(ctx)
	return err
}

// Workers lists the live workers.
func (s *Store) Workers(ctx context.Context) ([]Worker, error) {
	return readRoll(ctx, s, "workers", workerPatience, func(w *Worker, heard time.Time) { w.Seen = heard })
}

// IsHandled reports whether a live worker handles the aggregate.
func (s *Store) IsHandled(ctx context.Context, aggregate string) (bool, error) {
	workers, err := s.Workers(ctx)
	return slices.ContainsFunc(workers, func(w Worker) bool { return w.Aggregates[aggregate] != "" }), err
}

// Catalog returns the definition of every aggregate that a worker has announced.
func (s *Store) Catalog(ctx context.Context) (map[string]Definition, error) {
	stored, err := s.rdb.HGetAll(ctx, s.fleet().catalog()).Result()
	if err != nil {
		return nil, err
	}
	catalog := make(map[string]Definition, len(stored))
	for name, text := range stored {
		var def Definition
		if err := json.Unmarshal([]byte(text), &def); err != nil {
			return nil, fmt.Errorf("the catalogue's entry for %q: %w", name, err)
		}
		catalog[name] = def
	}
	return catalog, nil
}

// A Feed is a route or an outbox: something that turns changes into invalidations.
type Feed struct {
	Kind       string        `json:"kind"` // "route" or "outbox"
	Name       string        `json:"name"`
	Lag        int64         `json:"lag"` // messages or rows waiting
	OldestWait time.Duration `json:"oldest_wait"`
	Error      string        `json:"error"`
	Seen       time.Time     `json:"-"`
}

// ReportFeed records a feed's state for status to show. Report every few seconds.
func (s *Store) ReportFeed(ctx context.Context, f Feed) error {
	return rollScript.Run(ctx, s.rdb, s.fleet().roll("feeds"), feedPatience.Milliseconds(), f.Kind+" "+f.Name, encode(f)).Err()
}

// Feeds lists the feeds that were reported lately.
func (s *Store) Feeds(ctx context.Context) ([]Feed, error) {
	return readRoll(ctx, s, "feeds", feedPatience, func(f *Feed, heard time.Time) { f.Seen = heard })
}

func readRoll[T any](ctx context.Context, s *Store, name string, patience time.Duration, stamp func(*T, time.Time)) ([]T, error) {
	r := replyOf(rollScript.Run(ctx, s.rdb, s.fleet().roll(name), patience.Milliseconds()))
	var members []T
	for r.more() {
		var member T
		heard := Stamp(r.int()).Time()
		if err := json.Unmarshal([]byte(r.string()), &member); err != nil {
			return nil, fmt.Errorf("the list of %s: %w", name, err)
		}
		stamp(&member, heard)
		members = append(members, member)
	}
	return members, r.err
}
