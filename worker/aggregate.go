package worker

import (
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// An aggregate is what one aggregate's loops share. All scheduling state is in
// Redis; these are only reminders of when to ask.
type aggregate struct {
	*settings
	worker    *Worker
	name      string
	handler   handlers.Handler
	batch     *handlers.Batch // the handler, if it is one
	queue     *store.Queue
	patterns  *store.Patterns           // of all replicas
	spellings atomic.Pointer[spellings] // those that the last claim came with
	forwarder store.Forwarder
	log       zerolog.Logger // sampled, since one outage fails every key alike

	memory      *budget.Share
	pool        *pool               // of its database, if that has a limit
	connections *semaphore.Weighted // of those, how many it may have

	pace     *pace
	prepared atomic.Bool // its consumer group exists
	due      *wake.Alarm // dispatch may find a key to claim
	sweep    *wake.Alarm // upkeep may find housekeeping
	walk     wake.Signal // a prefix or all is under way
	outgoing chan string // entries for upkeep to forward
}

func newAggregate(w *Worker, name string, handler handlers.Handler, policies []Policy) (*aggregate, error) {
	s, err := newSettings(policies)
	if handler == nil {
		err = errors.Join(err, errors.New("its handler is nil"))
	}
	batch, _ := handler.(*handlers.Batch)
	if batch != nil && (batch.Run == nil || batch.Size < 1 || batch.Size > handlers.MaxBatchSize) {
		err = errors.Join(err, fmt.Errorf("a Batch needs Run, and a Size of 1 to %d", handlers.MaxBatchSize))
	}
	if w.opts.Finder == nil && slices.ContainsFunc(s.dependents, func(t template.Target) bool { return t.Lookup != nil }) {
		err = errors.Join(err, errors.New("OnChange has a lookup, which needs Options.Finder"))
	}
	if err != nil {
		return nil, err
	}
	if query, ok := handler.(interface{ Database() *sql.DB }); ok && s.database == nil {
		s.database = query.Database()
	}
	sampler := &zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}
	a := &aggregate{
		settings: s, worker: w, name: name, handler: handler, batch: batch, queue: w.store.Queue(name, s.def.Policy),
		log:  w.opts.Logger.With().Str("aggregate", name).Logger().Sample(zerolog.LevelSampler{WarnSampler: sampler, ErrorSampler: sampler}),
		pace: newPace(s.def.Debounce.Duration()),
		due:  wake.NewAlarm(), sweep: wake.NewAlarm(), walk: wake.NewSignal(), outgoing: make(chan string, outgoingKept),
		patterns: w.store.Patterns(name), memory: w.memory.NewShare(),
	}
	a.queue.Timeout = s.def.Timeout.Duration()
	a.forwarder = store.Forwarder{Queue: a.queue, Courier: w.courier, Replicas: w.opts.WaitReplicas, Dependents: a.dependentsOfUnbuilt, Resolve: a.resolve}
	return a, nil
}

// onWake takes a message of the wake channel.
func (a *aggregate) onWake(message string) {
	a.due.Set(store.WakeDelay(message))
	a.scheduleSweep()
}

// scheduleSweep follows any activity. An aggregate with none costs Redis next to nothing.
func (a *aggregate) scheduleSweep() { a.sweep.Set(sweepAfter) }

// logRetry logs a failed call. An outage is left to health, which logs it once.
func (a *aggregate) logRetry(step string, err error) {
	entry := a.log.Debug
	if !store.IsOutage(err) {
		entry = a.log.Error
	}
	entry().Err(err).Str("step", step).Msg("Redis call failed; will retry")
}
