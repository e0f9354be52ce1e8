package worker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/lease"
)

var (
	errHandedBack = errors.New("the worker's shutdown grace ran out")
	errMisfit     = errors.New("refused")
	errForAnother = errors.New("the key fits only another replica's pattern")
)

// leftForAnother is how long a key that this worker cannot build rests before replicas race for it again.
const leftForAnother = 50 * time.Millisecond

// conclude turns the end of a run into what Redis is to be told.
func (a *aggregate) conclude(ctx context.Context, r *rebuild, o outcome) {
	err := o.err
	if err == nil {
		r.Result, o.result.Took = o.result, r.report.Duration
		r.Result.Seal()
		return
	}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, lease.ErrLost):
		r.report.Outcome = Fenced
	case errors.Is(cause, errHandedBack):
		r.report.Outcome = Released
	case cause != nil:
		r.fail(fmt.Errorf("the rebuild passed its timeout of %v: %w", a.def.Timeout.Duration(), cause))
	default:
		// An error is the handler's code too: each of its methods may panic, as a nil pointer's do.
		if broken := flight.Isolate(func() { r.fail(err) }); broken != nil {
			r.fail(fmt.Errorf("the handler returned an error that cannot be read, perhaps a nil %T: %w", err, broken))
		}
	}
}

// fail takes from err all that is needed of it, so that none of its methods is called later.
func (r *rebuild) fail(err error) {
	if errors.Is(err, errForAnother) || errors.Is(err, errNoConnection) {
		r.report.Outcome, r.Rest = Released, leftForAnother
		return
	}
	f := state.Fault{Error: err.Error(), Invalid: errors.Is(err, errMisfit)}
	f.Permanent = f.Invalid || errors.Is(err, handlers.ErrPermanent)
	if later, ok := errors.AsType[*handlers.RetryAfterError](err); ok {
		f.Delay = state.ToMillis(later.Delay)
	}
	r.report.Outcome, r.report.Err, r.Fault = Failed, err, &f
}

// logEnd logs a rebuild whose end Redis has recorded.
func (a *aggregate) logEnd(r *rebuild) {
	entry, message := a.log.Debug, "rebuild ended"
	var err error
	switch r.report.Outcome {
	case Failed:
		entry, message, err = a.log.Warn, "rebuild failed", errors.New(r.Fault.Error)
	case Fenced:
		entry, message = a.log.Warn, "lease lost; nothing was stored"
	case Stored, Unchanged, Released:
	}
	entry().Str("key", r.Key).Int64("fence", r.Fence).Int("attempt", r.Attempt).
		Str("outcome", string(r.report.Outcome)).Err(err).Msg(message)
}
