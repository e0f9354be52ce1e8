// Package worker keeps aggregates fresh. Run any number of workers on one Redis:
// together they debounce each key's invalidations, rebuild it once under a lease,
// store the value and notify its subscribers.
//
// Through crashes, pauses, lost connections and a Redis that loses writes:
//
//   - A value reads as fresh only if it is proved to be, within its [MaxLag].
//   - No change is lost. Those that arrive during a rebuild cause one follow-up.
//   - A burst causes one rebuild, however many workers there are.
//   - A key that keeps changing is still rebuilt within its [MaxWait].
//   - One worker owns a key at a time, and one that lost its lease stores nothing.
//   - A value and its notification are stored atomically.
//   - A bad event, a panic or a hung handler does not stop other aggregates.
//   - Workers whose policies differ, as during a deploy, lose no change between them.
package worker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/lease"
)

// Options configure a [Worker]. The zero value of each gives its default.
type Options struct {
	// Namespace is the prefix of every Redis key. The default is "settle".
	Namespace string
	// Concurrency is how many rebuilds this worker runs at once: 64 by default.
	// So that slow rebuilds starve no other aggregate, others may go up to twice that in all.
	Concurrency int
	// RebuildMemory bounds the bytes of the values that are being built and stored: 128 MiB
	// by default. Values of up to 256 KiB do not count. A handler of your own is counted only
	// once it returns, and from then on fewer of its kind are started.
	RebuildMemory int
	// Lease is how long a dead worker keeps its keys from the others: 10s by default.
	Lease time.Duration
	// ShutdownGrace is how long running rebuilds get to finish once Run's context
	// ends, before their keys are handed back: 25s by default, none if negative.
	ShutdownGrace time.Duration
	// WaitReplicas is how many replicas must hold an [OnChange] invalidation.
	WaitReplicas int
	// Finder runs the lookups of [OnChange] targets.
	Finder event.Finder
	// Wrap, if set, is given each handler, and returns what to run in its place. See [handlers.AsBatch].
	Wrap func(handlers.Handler) handlers.Handler
	// Logger logs nothing by default.
	Logger zerolog.Logger
	Hooks  Hooks
}

// A Worker rebuilds the keys of the aggregates that it handles.
type Worker struct {
	opts    Options
	store   *store.Store
	self    fleet.Worker
	slots   *slots
	memory  *budget.Budget
	health  *health
	sender  *delivery.Sender
	rejoin  wake.Signal // Redis may have forgotten the worker, or the fleet has changed
	regroup wake.Signal // the aggregates that it reads have changed

	resurvey wake.Signal // a feed has passed a barrier
	survey   atomic.Pointer[proof.Survey]

	isShardedBehind atomic.Bool // Redis is, behind one address

	mu         sync.Mutex
	aggregates map[string]*aggregate
	faults     []error // of Handle, for Run to report
	ran        bool
}

// New returns a Worker that handles nothing yet. It never closes rdb. For its
// blocking reads it opens a few connections of its own, with rdb's options.
func New(rdb redis.UniversalClient, opts Options) (*Worker, error) {
	opts.Concurrency = cmp.Or(opts.Concurrency, 64)
	opts.RebuildMemory = cmp.Or(opts.RebuildMemory, 128<<20)
	opts.Lease = cmp.Or(opts.Lease, lease.Default)
	opts.ShutdownGrace = max(cmp.Or(opts.ShutdownGrace, 25*time.Second), 0)
	switch {
	case rdb == nil:
		return nil, fmt.Errorf("%w: the Redis client is nil", event.ErrInvalid)
	case opts.Concurrency < 0 || opts.RebuildMemory < 0 || opts.WaitReplicas < 0:
		return nil, fmt.Errorf("%w: Concurrency, RebuildMemory and WaitReplicas may not be negative", event.ErrInvalid)
	case opts.Lease < lease.Shortest:
		return nil, fmt.Errorf("%w: a Lease of %v is too short to renew; the least is %v", event.ErrInvalid, opts.Lease, lease.Shortest)
	}
	if err := keyspace.CheckNamespace(opts.Namespace); err != nil {
		return nil, err
	}
	host, _ := os.Hostname()
	self := fleet.Worker{
		ID: strings.ToLower(rand.Text()[:12]), Host: host, PID: os.Getpid(), Slots: opts.Concurrency,
		Aggregates: map[string]store.Fingerprint{}, Sources: map[string]fleet.Source{},
	}
	opts.Logger = opts.Logger.With().Str("worker", self.ID).Logger()
	s := store.New(rdb, opts.Namespace)
	return &Worker{
		opts: opts, store: s, sender: delivery.NewSender(s), self: self,
		rejoin: wake.NewSignal(), regroup: wake.NewSignal(), resurvey: wake.NewSignal(),
		slots: &slots{size: opts.Concurrency}, memory: budget.New(opts.RebuildMemory), health: newHealth(opts.Logger),
		aggregates: map[string]*aggregate{},
	}, nil
}

// Handle makes the worker rebuild an aggregate's keys with handler. Call it before
// [Worker.Run], which reports any fault in its arguments; after that it panics.
func (w *Worker) Handle(aggregate string, handler handlers.Handler, policies ...Policy) {
	err := w.Register(aggregate, handler, policies...)
	if errors.Is(err, errRan) {
		panic("worker: Handle called after Run")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.faults = append(w.faults, err)
}

var errRan = errors.New("the worker has been run")

// Register is [Worker.Handle], but returns a fault at once and leaves the worker as it
// was. One in its arguments matches event.ErrInvalid.
func (w *Worker) Register(aggregate string, handler handlers.Handler, policies ...Policy) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ran {
		return fmt.Errorf("aggregate %q: %w", aggregate, errRan)
	}
	a, err := newAggregate(w, aggregate, handler, policies)
	if err == nil && w.aggregates[aggregate] != nil {
		err = errors.New("it is handled twice")
	}
	if err != nil {
		err = fmt.Errorf("%w: aggregate %q: %w", event.ErrInvalid, aggregate, err)
	}
	if err = errors.Join(event.CheckAggregate(aggregate), err); err != nil {
		return err
	}
	w.aggregates[aggregate], w.self.Aggregates[aggregate] = a, a.def.Fingerprint()
	return nil
}

// Ready returns nil while the worker runs and events flow, or else the reason.
func (w *Worker) Ready() error { return w.health.check() }

// Run works until ctx ends, then lets running rebuilds finish and returns nil. It
// waits out an unreachable Redis, also at the start, and converts an earlier release's data once its workers have stopped.
// It returns an error at once for a fault in a call of Handle, when Redis holds the data of a
// later release, and when Redis may evict any key.
// A Worker runs only once.
func (w *Worker) Run(ctx context.Context) error {
	aggregates, err := w.seal()
	if err != nil {
		return err
	}
	defer w.health.enter(errStopped)
	sources, roster := shareSources(aggregates), newRoster(w, aggregates)
	if err := roster.join(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	if err := w.store.RefuseEviction(ctx); err != nil {
		_ = fleet.Leave(ctx, w.store, w.self.ID)
		return fmt.Errorf("refusing this Redis: its %w", err)
	}

	// Shutdown has three steps: claim no more, cancel the handlers, give up on Redis.
	claimCtx, stopClaiming := context.WithCancel(ctx)
	defer stopClaiming()
	handlerCtx, cancelHandlers := context.WithCancelCause(context.WithoutCancel(ctx))
	defer cancelHandlers(nil)
	redisCtx, giveUpOnRedis := context.WithCancel(context.WithoutCancel(ctx))
	defer giveUpOnRedis()

	var (
		loops, heartbeat sync.WaitGroup
		fatal            error
	)
	heartbeat.Go(func() {
		fatal = roster.run(claimCtx, handlerCtx)
		stopClaiming()
	})
	hub := wake.NewHub(w.store.Redis())
	defer hub.Listen(fleet.WorkersChannel(w.store), func(id string) {
		if id != w.self.ID {
			w.rejoin.Raise()
		}
	})()
	for _, a := range aggregates {
		if err := a.prepare(claimCtx); store.IsOutage(err) { // the loops try again, and report what fails
			break
		}
	}
	w.health.enter(nil)
	for _, a := range aggregates {
		defer hub.Listen(a.queue.WakeChannel(), a.onMessage)()
		loops.Go(func() { newDispatcher(a).run(claimCtx, handlerCtx, redisCtx) })
		loops.Go(func() { (&upkeeper{aggregate: a}).run(claimCtx) })
		loops.Go(func() { a.keepProved(claimCtx) })
		if a.warmKeys != nil {
			loops.Go(func() { a.warmOnce(claimCtx) })
		}
		if a.auditEvery > 0 {
			loops.Go(func() { a.auditGently(claimCtx) })
		}
	}
	for _, s := range sources {
		loops.Go(func() { s.keepIdentified(claimCtx, w) })
	}
	_, passed := fleet.BarrierChannels(w.store)
	defer hub.Listen(passed, func(string) { w.resurvey.Raise() })()
	loops.Go(func() { (&surveyor{worker: w, aggregates: aggregates}).run(claimCtx) })
	loops.Go(func() { w.sender.Run(claimCtx) })
	loops.Go(func() { w.ingest(claimCtx, redisCtx, aggregates) })
	w.opts.Logger.Info().Int("aggregates", len(aggregates)).Msg("worker started")

	<-claimCtx.Done()
	w.health.enter(errDraining)
	defer time.AfterFunc(w.opts.ShutdownGrace, func() { cancelHandlers(errHandedBack) }).Stop()
	defer time.AfterFunc(w.opts.ShutdownGrace+leaveTimeout, giveUpOnRedis).Stop()
	loops.Wait()
	cancelHandlers(nil)
	heartbeat.Wait()
	if fatal == nil {
		roster.leave(redisCtx)
	}
	w.opts.Logger.Info().Msg("worker stopped")
	return fatal
}

// leaveTimeout is how long Redis gets to record what a stopping worker hands back.
const leaveTimeout = 2 * time.Second

// seal ends the calls of Handle, and checks what they add up to.
func (w *Worker) seal() ([]*aggregate, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.ran {
		return nil, errors.New("worker: Run called twice; make a new Worker")
	}
	w.ran, w.self.Started = true, time.Now().UTC()

	names := slices.Sorted(maps.Keys(w.aggregates))
	cycle := template.Cycle(names, func(name string) []event.Target {
		if a := w.aggregates[name]; a != nil {
			return a.onChange
		}
		return nil
	})
	if cycle != nil {
		w.faults = append(w.faults, fmt.Errorf("%w: OnChange goes round in a cycle: %s", event.ErrInvalid, strings.Join(cycle, " -> ")))
	}
	aggregates := make([]*aggregate, len(names))
	for i, name := range names {
		aggregates[i] = w.aggregates[name]
		aggregates[i].asSource = w.self.DependencyOn(name, aggregates[i].def.Wiring)
	}
	sharePools(aggregates)
	return aggregates, errors.Join(w.faults...)
}
