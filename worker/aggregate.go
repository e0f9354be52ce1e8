package worker

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// An aggregate is what one aggregate's loops share. All scheduling state is in
// Redis; these are only reminders of when to ask.
type aggregate struct {
	*settings
	worker    *Worker
	name      string
	batch     *handlers.Batch // its handler; a plain one is a batch of one
	queue     *queue.Queue
	patterns  *queue.Patterns           // of all replicas
	spellings atomic.Pointer[spellings] // those that the last claim came with
	forwarder delivery.Forwarder
	waste     wasteTally
	log       zerolog.Logger // sampled, since one outage fails every key alike

	memory      *budget.Share
	pool        *pool               // of its database, if that has a limit
	connections *semaphore.Weighted // of those, how many it may have

	preparing  sync.Mutex
	isPrepared atomic.Bool // Redis has its state, its consumer group and this worker's definition

	// One worker reads an aggregate's events. It also walks, and forwards to dependents.
	isReader   atomic.Bool
	isAlone    atomic.Bool // no other worker could be
	isCaughtUp atomic.Bool // every event that was read before has been marked
	pace       *pace

	// That worker also vouches.
	prove         wake.Signal // there is a new survey
	mustProveAnew atomic.Bool
	leastLag      atomic.Int64     // among its max_lag and its dependents'
	asSource      fleet.Dependency // of its dependents

	source       *source // nil without [Source]
	isStandingBy atomic.Bool

	standbyEnds atomic.Pointer[time.Time] // until then, another worker comes on time for the keys
	due         *wake.Alarm               // dispatch may find a key to claim
	sweep       *wake.Alarm               // upkeep may find housekeeping
	walk        wake.Signal               // a prefix or all is under way
	forward     wake.Signal               // there is something for dependents
}

func newAggregate(w *Worker, name string, handler handlers.Handler, policies []Policy) (*aggregate, error) {
	s, err := newSettings(policies)
	if handler == nil {
		err = errors.Join(err, errors.New("its handler is nil"))
	}
	batch := handlers.AsBatch(handler)
	if handler != nil && (batch.Run == nil || batch.Size < 1 || batch.Size > handlers.MaxBatchSize) {
		err = errors.Join(err, fmt.Errorf("a Batch needs Run, and a Size of 1 to %d", handlers.MaxBatchSize))
	}
	if w.opts.Finder == nil && slices.ContainsFunc(s.dependents, func(t template.Target) bool { return t.Lookup != nil }) {
		err = errors.Join(err, errors.New("OnChange has a lookup, which needs Options.Finder"))
	}
	if err != nil {
		return nil, err
	}
	s.database = cmp.Or(s.database, batch.Database())
	if w.opts.Wrap != nil {
		batch = handlers.AsBatch(w.opts.Wrap(batch))
	}
	sampler := &zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}
	a := &aggregate{
		settings: s, worker: w, name: name, batch: batch, memory: w.memory.NewShare(),
		log:  w.opts.Logger.With().Str("aggregate", name).Logger().Sample(zerolog.LevelSampler{WarnSampler: sampler, ErrorSampler: sampler}),
		pace: newPace(s.def.Debounce.Duration()),
		due:  wake.NewAlarm(), sweep: wake.NewAlarm(), walk: wake.NewSignal(), forward: wake.NewSignal(), prove: wake.NewSignal(),
	}
	self := &queue.Worker{ID: w.self.ID, Definition: s.def, Wake: a.onWake, Voided: a.onVoided}
	if s.identify != nil {
		self.Source = a.currentSource
	}
	if s.fairBy != "" {
		self.Tenant = s.tenantOf
	}
	a.queue = queue.Run(w.store, name, self)
	a.patterns = a.queue.Patterns()
	a.forwarder = delivery.Forwarder{Aggregate: name, Sender: w.sender, Replicas: w.opts.WaitReplicas, Dependents: a.dependentsOfUnbuilt, Resolve: a.resolve}
	return a, nil
}

// onMessage takes one of the wake channel. The worker has been told its own already.
func (a *aggregate) onMessage(message string) {
	if news := queue.ParseWake(message); news.From != a.worker.self.ID {
		a.onWake(news)
	}
}

func (a *aggregate) onWake(news queue.Wake) {
	a.comeAfter(news.Due)
	if a.isReader.Load() {
		a.scheduleTidy()
		if news.Forward {
			a.forward.Raise()
		}
	}
}

func (a *aggregate) onVoided(cause string) {
	a.log.Warn().Str("cause", cause).Msg("changes may have been lost; invalidating all keys")
}

// While another worker owns an aggregate's timer, this one comes late for its keys, in case that has gone. See take.lua.
const standbyLateness, standbyTerm = 100 * time.Millisecond, time.Second

func (a *aggregate) noteStandby(isStandby bool) {
	a.standbyEnds.Store(nil)
	if isStandby {
		a.standbyEnds.Store(new(time.Now().Add(standbyTerm)))
	}
}

// comeAfter has dispatch look for keys after a delay, which may be store.Never.
func (a *aggregate) comeAfter(delay time.Duration) {
	if ends := a.standbyEnds.Load(); delay > 0 && ends != nil && delay < time.Until(*ends) {
		delay += standbyLateness
	}
	a.due.Set(delay)
}

func (a *aggregate) scheduleSweep() { a.sweep.Set(sweepAfter) }

// scheduleTidy follows any activity. An aggregate with none costs Redis next to nothing.
func (a *aggregate) scheduleTidy() { a.sweep.Set(tidyAfter) }

// logRetry logs a failed call. An outage is left to health, which logs it once.
func (a *aggregate) logRetry(step string, err error) {
	entry := a.log.Debug
	if !store.IsOutage(err) {
		entry = a.log.Error
	}
	entry().Err(err).Str("step", step).Msg("Redis call failed; will retry")
}
