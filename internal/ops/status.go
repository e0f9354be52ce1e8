package ops

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// statsAtOnce is well below go-redis's smallest default pool, which lease renewals share.
const statsAtOnce = 4

// Status is the state of the whole fleet. Each list is in order, and never null in JSON.
type Status struct {
	Namespace  string      `json:"namespace"`
	Workers    []Worker    `json:"workers"`
	Aggregates []Aggregate `json:"aggregates"`
	Routes     []Feed      `json:"routes"`
	Outboxes   []Feed      `json:"outboxes"`
	// Warnings concern the whole fleet: a Redis that takes no writes, and lost workers.
	Warnings []string `json:"warnings,omitempty"`
	// ReadOnly says that Redis takes no heartbeats. Workers then has those that were last heard, if it still knows any.
	ReadOnly bool `json:"read_only,omitempty"`
	// LostWorkers fell silent in the last quarter of an hour, without shutting down.
	LostWorkers []Worker `json:"lost_workers,omitempty"`
}

// A Worker is a member of the fleet.
type Worker struct {
	ID         string    `json:"id"`
	Host       string    `json:"host"`
	PID        int       `json:"pid"`
	Slots      int       `json:"slots"`
	StartedAt  time.Time `json:"started_at"`
	SeenAt     time.Time `json:"seen_at"`
	Aggregates []string  `json:"aggregates"`
	Replaced   bool      `json:"replaced,omitempty"` // it is lost, and a newer one does its work
}

// An Aggregate holds one aggregate's fleet-wide counts. See queue.Stats.
type Aggregate struct {
	Name          string    `json:"name"`
	Health        Health    `json:"health"`
	Workers       int       `json:"workers"`
	Paused        bool      `json:"paused"`
	Keys          int64     `json:"keys"`
	Backlog       int64     `json:"backlog"`
	Pending       int64     `json:"pending"`
	Runnable      int64     `json:"runnable"`
	Running       int64     `json:"running"`
	Failing       int64     `json:"failing"`
	Rejected      int64     `json:"rejected"`
	OldestWait    Seconds   `json:"oldest_wait_seconds"`
	LastError     string    `json:"last_error"`
	EventsTotal   int64     `json:"events_total"`
	RebuildsTotal int64     `json:"rebuilds_total"`
	Error         string    `json:"error,omitempty"`    // why Redis gave no counts
	Warnings      []string  `json:"warnings,omitempty"` // what an operator should act on
	Unproved      *Unproved `json:"unproved,omitempty"`
	LastVoid      *Void     `json:"last_void,omitempty"`
	Audit         *Audit    `json:"audit,omitempty"` // nil until it has had one
	Waste         *Waste    `json:"waste,omitempty"`
	Lanes         Lanes     `json:"lanes,omitzero"`
	Unretried     []Failure `json:"unretried,omitempty"` // the latest first
}

// A Void is when, and why, all of an aggregate's keys were invalidated for changes that may have been lost.
type Void struct {
	At    time.Time `json:"at"`
	Cause string    `json:"cause"`
}

// Lanes counts the keys that are due, by the lane in which they wait.
type Lanes struct {
	Awaited int64 `json:"awaited"`
	Events  int64 `json:"events"`
	Retries int64 `json:"retries"`
	Bulk    int64 `json:"bulk"`
	Tenants int64 `json:"tenants"` // how many share the events lane, under fair_by
}

// An Audit sums up all of an aggregate's.
type Audit struct {
	Results   map[string]int64 `json:"results"` // how many keys had each
	LastWrong queue.WrongKey   `json:"last_wrong,omitzero"`
}

// A Feed is a route or an outbox.
type Feed struct {
	Name       string      `json:"name"`
	Lag        int64       `json:"lag"` // messages or rows waiting
	OldestWait Seconds     `json:"oldest_wait_seconds"`
	Error      string      `json:"error,omitempty"`
	Gaps       []string    `json:"gaps,omitempty"`     // ways in which changes can pass an outbox by
	Warnings   []string    `json:"warnings,omitempty"` // it misses nothing, but an operator should act
	Slot       *fleet.Slot `json:"slot,omitempty"`     // of an outbox that reads PostgreSQL's log
	Down       bool        `json:"down,omitempty"`     // no process runs it
	// LagUnknown says that nobody can measure it now. Lag and OldestWait are then the last that were known, or 0.
	LagUnknown bool `json:"lag_unknown,omitempty"`
}

// Seconds is a duration as JSON and Prometheus count it.
type Seconds float64

func seconds(d time.Duration) Seconds { return Seconds(d.Milliseconds()) / 1000 }

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Status reads the fleet's state, in time that does not grow with the number of keys.
func (f Fleet) Status(ctx context.Context) (Status, error) {
	names, err := f.Aggregates(ctx)
	if err != nil {
		return Status{}, err
	}
	workers, err := f.roster(ctx)
	if err != nil {
		return Status{}, err
	}
	feeds, err := fleet.Feeds(ctx, f.store)
	if err != nil {
		return Status{}, err
	}
	paths, err := fleet.ReadPaths(ctx, f.store, fleet.FeedPasses)
	if err != nil {
		return Status{}, err
	}
	missed := workers.missed()
	status := Status{
		Warnings:    slices.Concat(workers.redis.warnings, lostWarning(missed)),
		LostWorkers: listLost(workers.lost, missed),
		ReadOnly:    workers.redis.isReadOnly,
		Namespace:   f.store.Namespace(),
		Workers:     listWorkers(workers.live),
		Aggregates:  make([]Aggregate, len(names)),
		Routes:      listFeeds(feeds, paths.All, fleet.RouteDependency),
		Outboxes:    listFeeds(feeds, paths.All, fleet.OutboxDependency),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(statsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			status.Aggregates[i], err = f.count(ctx, name, handling(workers.live, name))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	if workers.redis.isReadOnly {
		status.blameRedis()
	}
	return status, nil
}

func (f Fleet) count(ctx context.Context, name string, workers []fleet.Worker) (Aggregate, error) {
	stats, err := queue.Of(f.store, name).Stats(ctx)
	// One aggregate's damage, such as a key of the wrong type, must not hide the others.
	if isRefusal(err) {
		return Aggregate{Name: name, Health: HealthUnreadable, Workers: len(workers), Error: err.Error()}, nil
	}
	if err != nil {
		return Aggregate{}, err
	}
	shard, shardErr := f.shardCondition(ctx, name)
	var audit *Audit
	totals := stats.Audits
	if totals.Counts != nil {
		audit = &Audit{Results: totals.Counts, LastWrong: totals.LastWrong}
	}
	a := Aggregate{
		Audit:         audit,
		Name:          name,
		Workers:       len(workers),
		Paused:        stats.Paused,
		Keys:          stats.Keys,
		Backlog:       stats.Backlog,
		Pending:       stats.Pending,
		Runnable:      stats.Runnable,
		Running:       stats.Running,
		Failing:       stats.Failing,
		Rejected:      stats.Rejected,
		OldestWait:    seconds(stats.OldestWait.Duration()),
		LastError:     stats.LastError,
		EventsTotal:   stats.Events,
		RebuildsTotal: stats.Rebuilds,
		Warnings:      slices.Concat(shard.warnings, standbyWarning(name, workers), warningsOf(stats), disagreement(name, workers), auditWarning(totals.LastWrong)),
		Lanes:         Lanes{Awaited: stats.DueAwaited, Events: stats.DueEvents, Retries: stats.DueRetries, Bulk: stats.DueBulk, Tenants: stats.DueTenants},
		Unretried:     unretriedOf(stats),
		Unproved:      unprovedOf(stats.Proof),
		Waste:         wasteOf(stats.Waste),
	}
	if stats.Voided.At != 0 {
		a.LastVoid = &Void{At: stats.Voided.At.UTC(), Cause: stats.Voided.Cause}
	}
	a.Health = healthOf(a, stats.BreakerError != "")
	if shard.isReadOnly {
		a.blameRedis()
	}
	return a, shardErr
}

func listWorkers(workers []fleet.Worker) []Worker {
	list := make([]Worker, len(workers))
	for i, w := range workers {
		list[i] = Worker{
			ID: w.ID, Host: w.Host, PID: w.PID, Slots: w.Slots, StartedAt: w.Started.UTC(), SeenAt: w.Seen,
			Aggregates: slices.AppendSeq([]string{}, maps.Keys(w.Aggregates)),
		}
		slices.Sort(list[i].Aggregates)
	}
	slices.SortFunc(list, func(a, b Worker) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// listFeeds keeps one that has fallen silent on the list, for as long as it has a dependency.
func listFeeds(feeds []fleet.Feed, paths []fleet.Path, kind string) []Feed {
	var dependencies []fleet.Dependency
	for _, path := range paths { // the wirings of one are next to each other
		if last := len(dependencies) - 1; last < 0 || dependencies[last].String() != path.String() {
			dependencies = append(dependencies, path.Dependency)
		}
	}
	list := []Feed{}
	down := func(name string) string {
		return fmt.Sprintf("no process runs it, so its changes wait; start one or, if it is gone for good, run `settle retire %s %s`", kind, name)
	}
	for _, feed := range feeds {
		isRetired := feed.IsDown() && !slices.ContainsFunc(dependencies, feed.IsOf)
		if feed.Kind != kind || isRetired {
			continue
		}
		listed := Feed{Name: feed.Name, Lag: feed.Lag, OldestWait: seconds(feed.OldestWait), Error: feed.Error, Gaps: feed.Gaps, Warnings: feed.Warnings, Down: feed.IsDown()}
		listed.LagUnknown = feed.Unmeasured || listed.Down
		if listed.Down {
			listed.Error = down(feed.Name)
		} else {
			listed.Slot = feed.Slot
		}
		list = append(list, listed)
	}
	for _, dependency := range dependencies {
		if dependency.Kind == kind && !slices.ContainsFunc(feeds, func(feed fleet.Feed) bool { return feed.IsOf(dependency) }) {
			list = append(list, Feed{Name: dependency.Name, Down: true, LagUnknown: true, Error: down(dependency.Name)})
		}
	}
	slices.SortFunc(list, func(a, b Feed) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
