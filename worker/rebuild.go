package worker

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
)

// A rebuild is one run of the handler. It ends with a commit or a failure.
type rebuild struct {
	store.Rebuild
	lease   *lease.Lease
	commit  store.Commit
	failure *store.Failure
	memory  budget.Reservation
	report  Report

	// These are the dispatcher's own.
	claimed           time.Time
	holdsSlot         bool // of a batch, only the last does
	isStuck, hasEnded bool
	refusals          int // of its commit
}

func (d *dispatcher) newRebuild(handlerCtx context.Context, claimed store.Rebuild, sent time.Time) *rebuild {
	r := &rebuild{
		Rebuild: claimed, lease: lease.Hold(handlerCtx, &d.worker.timers, sent, d.claim.Lease), claimed: sent,
		memory: budget.Reservation{Share: d.memory}, report: Report{Aggregate: d.name, Key: claimed.Key, Events: claimed.Events},
	}
	d.leased[r] = struct{}{}
	return r
}

// start runs what one slot has claimed, on a goroutine of its own.
func (d *dispatcher) start(handlerCtx context.Context, claimed []store.Rebuild, sent time.Time) {
	if d.batch != nil {
		d.startBatch(handlerCtx, claimed, sent)
		return
	}
	r := d.newRebuild(handlerCtx, claimed[0], sent)
	r.holdsSlot = true
	build := func(ctx context.Context) (store.Built, error) { return d.build(ctx, r.Rebuild) }
	go callSource(r.lease.Context(), d, r, build, func(ctx context.Context, built store.Built, err error) {
		r.memory.Shrink(len(built.Data))
		d.conclude(ctx, r, built, err)
		d.end(r)
	})
}

// callSource runs handler on r's account, with a connection and a timeout. It calls finish when handler
// returns or its context ends, whichever is first: a hung handler keeps neither its keys nor its slot.
func callSource[T any](ctx context.Context, d *dispatcher, r *rebuild, handler func(context.Context) (T, error), finish func(context.Context, T, error)) {
	var none T
	if err := d.connect(ctx); err != nil {
		finish(ctx, none, err)
		return
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(budget.With(ctx, &r.memory), d.def.Timeout.Duration())
	defer cancel()
	end := func(result T, err error) {
		d.disconnect()
		r.report.Duration = time.Since(began)
		finish(ctx, result, err)
	}
	inTime := context.AfterFunc(ctx, func() {
		d.abandoned.Add(1)
		end(none, ctx.Err())
	})

	// Deferred, so that a panic and runtime.Goexit end the rebuild too.
	result, err := none, errExited
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the handler panicked: %v", cause)
			d.log.Error().Err(err).Str("key", r.Key).Bytes("stack", debug.Stack()).Msg("handler panicked")
		}
		if inTime() {
			end(result, err)
		} else if d.abandoned.Add(-1) == maxAbandoned-1 {
			d.due.Raise()
		}
	}()
	if ctx.Err() == nil {
		result, err = handler(ctx)
	}
}

var errExited = errors.New("the handler ended its goroutine")
