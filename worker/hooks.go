package worker

import (
	"time"

	"github.com/settle/settle/internal/base/flight"
)

// Hooks report a worker's activity, for metrics. They are called from several
// goroutines, and must be quick. Any may be nil. A panic in one is logged.
type Hooks struct {
	// Events is called for each batch of events that the worker has taken in.
	Events func(aggregate string, accepted, rejected int)
	// Rebuild is called when Redis has recorded the end of a rebuild.
	Rebuild func(Report)
}

// A Report describes a rebuild that has ended.
type Report struct {
	Aggregate string
	Key       string
	Outcome   Outcome
	Duration  time.Duration // of the handler
	Staleness time.Duration // from the oldest event to the commit; 0 with no event or no commit
	Events    int
	Err       error // why it failed
}

// An Outcome is how a rebuild ended.
type Outcome string

// The outcomes of a rebuild.
const (
	Stored    Outcome = "stored"    // a new version, announced
	Unchanged Outcome = "unchanged" // the same result as before
	Failed    Outcome = "failed"    // an error, a panic or the timeout
	Fenced    Outcome = "fenced"    // the lease was lost, so nothing was stored
	Released  Outcome = "released"  // handed back: at shutdown, for another replica, or for want of room in Redis
)

// callHook calls hook with each number below n, whatever it does to its goroutine.
func (a *aggregate) callHook(n int, hook func(i int)) {
	flight.IsolateEach(n, hook, func(_ int, err error) { a.log.Error().Err(err).Msg("a hook failed") })
}
