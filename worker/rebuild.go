package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/queue"
)

// A rebuild is one key's part in a call. It ends with a result, a fault, or by being handed back.
type rebuild struct {
	queue.Ending
	job      job
	call     *call
	report   Report
	reserved *budget.Reservation // for its result, and those of its call before it

	isRecorded bool
	refusals   int // of its commit
}

// A call is the keys that one slot has claimed: a batch, or a batch of one. It asks the source once,
// or if that fails, a few times one after the other. It is cancelled when the lease of any key is lost.
type call struct {
	*dispatcher
	rebuilds []*rebuild
	lease    *lease.Lease

	// These are its goroutine's own.
	unended  int
	answered bool // the source has, at least once
	failures int  // of keys alone, that may be the source's fault
	down     error

	// These are the dispatcher's own.
	claimed           time.Time
	unrecorded        int
	isStuck, hasEnded bool
}

// start runs what one slot has claimed, on a goroutine of its own.
func (d *dispatcher) start(handlerCtx context.Context, claimed []*queue.Rebuild, sent time.Time) {
	c := &call{
		dispatcher: d, lease: lease.Hold(handlerCtx, sent, d.claim.Lease),
		unended: len(claimed), unrecorded: len(claimed), claimed: sent,
	}
	for _, r := range claimed {
		c.rebuilds = append(c.rebuilds, &rebuild{Ending: queue.Ending{Rebuild: r}, call: c, report: Report{Aggregate: d.name, Key: r.Key, Events: r.Events}})
	}
	d.calls[c] = struct{}{}
	go func() {
		for _, group := range c.prepare() {
			c.run(group)
		}
	}()
}

// finish hands the dispatcher a rebuild that has ended. The last frees the slot.
func (c *call) finish(ctx context.Context, r *rebuild, o outcome) {
	c.conclude(ctx, r, o)
	c.unended--
	c.end(ended{r, c.unended == 0})
}

// callSource runs ask with a connection and a timeout. It returns when ask does or its context
// ends, whichever is first: a hung handler keeps neither its keys nor its slot.
func (c *call) callSource(ctx context.Context, members []*rebuild) (outcomes []*outcome, err error) {
	type answer struct {
		outcomes []*outcome
		err      error
	}
	var isTaken atomic.Bool // by whoever comes first: the handler, or its context's end
	answers := make(chan answer, 1)
	go func() {
		// Deferred, so that a panic and runtime.Goexit end the call too.
		given := answer{err: errExited}
		defer func() {
			if cause := recover(); cause != nil {
				given.err = fmt.Errorf("the handler panicked: %v", cause)
				c.log.Error().Err(given.err).Str("key", members[0].Key).Bytes("stack", debug.Stack()).Msg("handler panicked")
			}
			if !isTaken.Swap(true) {
				answers <- given
			} else if c.abandoned.Add(-1) == maxAbandoned-1 {
				c.due.Raise()
			}
		}()
		given.outcomes, given.err = c.ask(ctx, members)
	}()

	select {
	case given := <-answers:
		return given.outcomes, given.err
	case <-ctx.Done():
		if isTaken.Swap(true) {
			given := <-answers
			return given.outcomes, given.err
		}
		c.abandoned.Add(1)
		return nil, ctx.Err()
	}
}

var errExited = errors.New("the handler ended its goroutine")
