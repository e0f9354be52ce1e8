package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/worker"
)

const (
	fleetSize = 3
	debounce  = 150 * time.Millisecond
	maxWait   = time.Second
	lease     = 2 * time.Second // short, so that a takeover is quick to watch

	// The contest's queries take only milliseconds. This stands in for a large
	// database, and leaves time for changes, and kills, during a rebuild.
	rebuildTime = 120 * time.Millisecond
	downtime    = 5 * time.Second // of a killed worker
)

var errAllKilled = errors.New("every worker is down already; they come back in a few seconds")

// A fleet is the demo's workers. They share nothing but Redis and the database,
// as they would on three machines.
type fleet struct {
	redisAddr string
	queries   map[string]handlers.Handler
	tally     *tally
	log       zerolog.Logger

	doom    chan chan struct{} // the rebuild that receives from it dies with its worker
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	members [fleetSize]member
}

// A member is one place in the fleet, which a new worker takes after a kill.
type member struct {
	worker   *worker.Worker // nil while it is down
	busy     int            // rebuilds under way
	rebuilds int
}

func startFleet(redisAddr string, db *sql.DB, tally *tally, log zerolog.Logger) (*fleet, error) {
	f := &fleet{redisAddr: redisAddr, queries: map[string]handlers.Handler{}, tally: tally, log: log, doom: make(chan chan struct{})}
	for _, a := range aggregates {
		query, err := handlers.SQL(db, handlers.Query{Text: a.query})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", a.name, err)
		}
		f.queries[a.name] = query
	}
	ctx, cancel := context.WithCancel(context.Background())
	f.cancel = cancel
	for i := range f.members {
		f.running.Go(func() {
			for range wake.Every(ctx, downtime) {
				if err := f.live(ctx, &f.members[i]); err != nil {
					log.Error().Err(err).Msg("a worker failed")
				}
			}
		})
	}
	return f, nil
}

// live runs one worker until ctx ends or it is killed.
func (f *fleet) live(ctx context.Context, m *member) error {
	rdb := redis.NewClient(&redis.Options{Addr: f.redisAddr})
	defer rdb.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var dead atomic.Bool
	// The connections go first, so that the worker can hand nothing back. As
	// after kill -9, its keys are free again only when their leases lapse.
	die := sync.OnceFunc(func() {
		dead.Store(true)
		_ = rdb.Close()
		cancel()
		f.update(func() { m.worker = nil })
	})

	w, err := worker.New(rdb, worker.Options{
		Namespace:     namespace,
		Lease:         lease,
		ShutdownGrace: -1, // it is stopped only when at rest, or killed
		Logger: f.log.Hook(zerolog.HookFunc(func(e *zerolog.Event, _ zerolog.Level, _ string) {
			if dead.Load() {
				e.Discard() // a killed process has no last words
			}
		})),
		Hooks: worker.Hooks{Rebuild: func(report worker.Report) {
			if report.Outcome == worker.Stored || report.Outcome == worker.Unchanged {
				f.update(func() { m.rebuilds++ })
				f.tally.rebuilt()
			}
		}},
	})
	if err != nil {
		return err
	}
	for name, query := range f.queries {
		w.Handle(name, f.mortal(query, m, die),
			worker.NoKey(), worker.Public(), worker.Debounce(debounce), worker.MaxWait(maxWait))
	}
	f.update(func() { m.worker = w })
	if err := w.Run(ctx); !dead.Load() {
		return err
	}
	return nil
}

// mortal makes query slow, and lets [fleet.kill] strike before its result is stored.
func (f *fleet) mortal(query handlers.Handler, m *member, die func()) handlers.Func {
	return func(ctx context.Context, req handlers.Request) (handlers.Result, error) {
		f.update(func() { m.busy++ })
		defer f.update(func() { m.busy-- })
		result, err := query.Rebuild(ctx, req)
		select {
		case <-time.After(rebuildTime):
		case <-ctx.Done():
		case done := <-f.doom:
			die()
			close(done)
		}
		return result, err
	}
}

// kill kills a worker in the middle of a rebuild, and waits for one if need be.
func (f *fleet) kill(ctx context.Context) error {
	if !slices.ContainsFunc(f.states(), func(w workerState) bool { return w.State != killed }) {
		return errAllKilled
	}
	done := make(chan struct{})
	select {
	case f.doom <- done:
		<-done
		return nil
	case <-ctx.Done():
		return fmt.Errorf("no rebuild began: %w", ctx.Err())
	}
}

func (f *fleet) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
}

func (f *fleet) awaitReady(ctx context.Context) error {
	return await(ctx, "the workers to start", func() (bool, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		return !slices.ContainsFunc(f.members[:], func(m member) bool { return m.worker == nil || m.worker.Ready() != nil }), nil
	})
}

// stop drains the workers for good.
func (f *fleet) stop() {
	f.cancel()
	f.running.Wait()
}

const (
	idle       = "idle"
	rebuilding = "rebuilding"
	killed     = "killed"
)

type workerState struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Rebuilds int    `json:"rebuilds"`
}

func (f *fleet) states() (states []workerState) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, m := range f.members {
		state := idle
		if m.worker == nil {
			state = killed
		} else if m.busy > 0 {
			state = rebuilding
		}
		states = append(states, workerState{fmt.Sprint("worker ", i+1), state, m.rebuilds})
	}
	return states
}
