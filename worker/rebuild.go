package worker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"time"
	"unicode"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/lease"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/template"
)

var (
	errHandedBack = errors.New("the worker's shutdown grace ran out")
	errMisfit     = errors.New("refused")
)

// A rebuild is one run of the handler. It ends with a commit or a failure.
type rebuild struct {
	store.Rebuild
	lease    *lease.Lease
	commit   store.Commit
	failure  *store.Failure
	refusals int // of its commit
	report   Report
}

// start runs the handler on a goroutine of its own. The rebuild ends when the
// handler returns or its context ends, whichever is first: a hung handler keeps
// neither its key nor its slot.
func (d *dispatcher) start(working context.Context, claimed store.Rebuild, sent time.Time) *rebuild {
	r := &rebuild{
		Rebuild: claimed, lease: lease.Hold(working, sent, d.claim.Lease),
		report: Report{Aggregate: d.name, Key: claimed.Key, Events: claimed.Events},
	}
	go func() {
		began := time.Now()
		ctx, cancel := context.WithTimeout(r.lease.Context(), d.def.Timeout.Duration())
		defer cancel()
		finish := func(built store.Built, err error) {
			r.report.Duration = time.Since(began)
			d.conclude(ctx, r, built, err)
			d.end(r)
		}
		inTime := context.AfterFunc(ctx, func() {
			d.abandoned.Add(1)
			finish(store.Built{}, ctx.Err())
		})

		// Deferred, so that a panic and runtime.Goexit end the rebuild too.
		built, err := store.Built{}, errExited
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("the handler panicked: %v", cause)
				d.log.Error().Err(err).Str("key", r.Key).Bytes("stack", debug.Stack()).Msg("handler panicked")
			}
			if inTime() {
				finish(built, err)
			} else if d.abandoned.Add(-1) == maxAbandoned-1 {
				d.due.Raise()
			}
		}()
		if ctx.Err() == nil {
			built, err = d.build(ctx, claimed)
		}
	}()
	return r
}

var errExited = errors.New("the handler ended its goroutine")

// build calls the handler, and checks its result.
func (a *aggregate) build(ctx context.Context, r store.Rebuild) (store.Built, error) {
	// A reader may ask for any key, and a new pattern may not fit a stored one.
	if err := a.pattern.Check(r.Key); err != nil {
		return store.Built{}, fmt.Errorf("%w: %w", errMisfit, err)
	}
	groups := a.pattern.Groups(r.Key)
	built := store.Built{TTL: a.def.TTL.Duration()}
	for _, target := range a.dependents {
		inv, err := target.Fill(template.FromKey(r.Key, groups))
		if err != nil {
			return built, handlers.Permanent(fmt.Errorf("on_change of %s: %w", target.Aggregate, err))
		}
		if inv.Reason = r.Reason; len(r.TraceParents) > 0 {
			inv.TraceParent = r.TraceParents[len(r.TraceParents)-1]
		}
		built.Dependents = append(built.Dependents, inv)
	}

	result, err := a.handler.Rebuild(ctx, handlers.Request{
		Aggregate: a.name, Key: r.Key, Groups: groups, Fence: r.Fence, Reason: r.Reason, Events: r.Events,
		Attempt: r.Attempt, TraceParents: r.TraceParents, MaxSize: a.maxSize,
	})
	switch {
	case errors.Is(err, handlers.ErrAbsent):
		built.Absent = true
	case err != nil:
		return built, err
	case len(result.Data) > a.maxSize:
		return built, handlers.Permanent(fmt.Errorf("the value has %d bytes; the limit (max_size) is %d", len(result.Data), a.maxSize))
	case len(result.ContentType) > store.MaxContentTypeLen || strings.ContainsFunc(result.ContentType, unicode.IsControl):
		return built, handlers.Permanent(fmt.Errorf("the content type %.80q is not one line of at most %d bytes", result.ContentType, store.MaxContentTypeLen))
	default:
		built.Data, built.Changed = result.Data, result.Changed
		built.ContentType = cmp.Or(result.ContentType, "application/octet-stream")
	}
	return built, nil
}

// conclude turns the end of a run into what Redis is to be told.
func (a *aggregate) conclude(ctx context.Context, r *rebuild, built store.Built, err error) {
	if err == nil {
		built.Took = r.report.Duration
		r.commit = a.queue.NewCommit(&r.Rebuild, built)
		return
	}
	r.failure = &store.Failure{Rebuild: &r.Rebuild}
	switch cause := context.Cause(ctx); {
	case errors.Is(cause, lease.ErrLost):
		r.report.Outcome = Fenced
		return
	case errors.Is(cause, errHandedBack):
		r.report.Outcome = Released
		return
	case cause != nil:
		err = fmt.Errorf("the rebuild passed its timeout of %v: %w", a.def.Timeout.Duration(), cause)
	}
	r.report.Outcome, r.report.Err, r.failure.Err = Failed, err, err
	r.failure.Invalid = errors.Is(err, errMisfit)
	r.failure.Permanent = r.failure.Invalid || errors.Is(err, handlers.ErrPermanent)
	if later, ok := errors.AsType[*handlers.RetryAfterError](err); ok {
		r.failure.Delay = later.Delay
	}
}

// tell logs a recorded rebuild, and reports it to the hook.
func (a *aggregate) tell(r *rebuild) {
	entry, message := a.log.Debug, "rebuild ended"
	switch r.report.Outcome {
	case Failed:
		entry, message = a.log.Warn, "rebuild failed"
	case Fenced:
		entry, message = a.log.Warn, "lease lost; nothing was stored"
	case Stored, Unchanged, Released:
	}
	entry().Str("key", r.Key).Int64("fence", r.Fence).Int("attempt", r.Attempt).
		Str("outcome", string(r.report.Outcome)).Err(r.report.Err).Msg(message)
	if hook := a.worker.opts.Hooks.Rebuild; hook != nil {
		hook(r.report)
	}
}
