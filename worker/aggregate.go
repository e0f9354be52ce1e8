package worker

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

// An aggregate is what one aggregate's loops share. All scheduling state is in
// Redis; these are only reminders of when to ask.
type aggregate struct {
	*settings
	worker  *Worker
	name    string
	handler handlers.Handler
	queue   *store.Queue
	log     zerolog.Logger // sampled, since one outage fails every key alike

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
	if err != nil {
		return nil, err
	}
	sampler := &zerolog.BurstSampler{Burst: 10, Period: 10 * time.Second}
	return &aggregate{
		settings: s, worker: w, name: name, handler: handler, queue: w.store.Queue(name, s.def.Policy),
		log:  w.opts.Logger.With().Str("aggregate", name).Logger().Sample(zerolog.LevelSampler{WarnSampler: sampler, ErrorSampler: sampler}),
		pace: newPace(s.def.Debounce.Duration()),
		due:  wake.NewAlarm(), sweep: wake.NewAlarm(), walk: wake.NewSignal(), outgoing: make(chan string, 256),
	}, nil
}

// woken takes a message of the wake channel.
func (a *aggregate) woken(message string) {
	a.due.Set(store.WakeDelay(message))
	a.stir()
}

// stir schedules a sweep. An aggregate that nothing stirs costs Redis next to nothing.
func (a *aggregate) stir() { a.sweep.Set(sweepAfter) }

// trouble logs a failed call. An outage is left to health, which logs it once.
func (a *aggregate) trouble(step string, err error) {
	entry := a.log.Debug
	if !store.IsOutage(err) {
		entry = a.log.Error
	}
	entry().Err(err).Str("step", step).Msg("Redis call failed; will retry")
}
