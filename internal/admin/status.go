package admin

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/store"
)

// statsAtOnce is well below go-redis's smallest default pool, which lease renewals share.
const statsAtOnce = 4

// Status is the state of the whole fleet. Each list is in order, and never nil.
type Status struct {
	Namespace  string      `json:"namespace"`
	Workers    []Worker    `json:"workers"`
	Aggregates []Aggregate `json:"aggregates"`
	Routes     []Feed      `json:"routes"`
	Outboxes   []Feed      `json:"outboxes"`
}

// A Worker is a live member of the fleet.
type Worker struct {
	ID         string    `json:"id"`
	Host       string    `json:"host"`
	PID        int       `json:"pid"`
	Slots      int       `json:"slots"`
	StartedAt  time.Time `json:"started_at"`
	SeenAt     time.Time `json:"seen_at"`
	Aggregates []string  `json:"aggregates"`
}

// An Aggregate holds one aggregate's fleet-wide counts. See store.Stats.
type Aggregate struct {
	Name          string  `json:"name"`
	Workers       int     `json:"workers"`
	Paused        bool    `json:"paused"`
	Keys          int64   `json:"keys"`
	Backlog       int64   `json:"backlog"`
	Pending       int64   `json:"pending"`
	Runnable      int64   `json:"runnable"`
	Running       int64   `json:"running"`
	Failing       int64   `json:"failing"`
	Rejected      int64   `json:"rejected"`
	OldestWait    Seconds `json:"oldest_wait_seconds"`
	LastError     string  `json:"last_error"`
	EventsTotal   int64   `json:"events_total"`
	RebuildsTotal int64   `json:"rebuilds_total"`
	Error         string  `json:"error,omitempty"` // why Redis gave no counts
}

// A Feed is a route or an outbox.
type Feed struct {
	Name       string  `json:"name"`
	Lag        int64   `json:"lag"` // messages or rows waiting
	OldestWait Seconds `json:"oldest_wait_seconds"`
	Error      string  `json:"error,omitempty"`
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
	workers, err := f.store.Workers(ctx)
	if err != nil {
		return Status{}, err
	}
	feeds, err := f.store.Feeds(ctx)
	if err != nil {
		return Status{}, err
	}
	status := Status{
		Namespace:  f.store.Namespace(),
		Workers:    listWorkers(workers),
		Aggregates: make([]Aggregate, len(names)),
		Routes:     listFeeds(feeds, "route"),
		Outboxes:   listFeeds(feeds, "outbox"),
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(statsAtOnce)
	for i, name := range names {
		group.Go(func() (err error) {
			status.Aggregates[i], err = f.count(ctx, name, len(handling(workers, name)))
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return Status{}, err
	}
	return status, nil
}

func (f Fleet) count(ctx context.Context, name string, workers int) (Aggregate, error) {
	stats, err := f.store.Stats(ctx, name)
	// One aggregate's damage, such as a key of the wrong type, must not hide the others.
	if isRefusal(err) {
		return Aggregate{Name: name, Workers: workers, Error: err.Error()}, nil
	}
	return Aggregate{
		Name:          name,
		Workers:       workers,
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
	}, err
}

func listWorkers(workers []store.Worker) []Worker {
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

func listFeeds(feeds []store.Feed, kind string) []Feed {
	list := []Feed{}
	for _, feed := range feeds {
		if feed.Kind == kind {
			list = append(list, Feed{Name: feed.Name, Lag: feed.Lag, OldestWait: seconds(feed.OldestWait), Error: feed.Error})
		}
	}
	slices.SortFunc(list, func(a, b Feed) int { return cmp.Compare(a.Name, b.Name) })
	return list
}
