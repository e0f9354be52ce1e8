package routes

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

// A condition is one entry of Route.When.
type condition struct {
	field  string
	values []string
}

// A refusal is a target that a message cannot fill.
type refusal struct {
	aggregate string
	cause     error
}

// handle passes a message on, and keeps trying until the subscription ends.
// A Nack would come straight back from most subscribers, and be lost on a channel.
func (r *route) handle(ctx context.Context, msg *message.Message) error {
	fields := &fields{msg: msg}
	invs, refusals := r.translate(fields)
	if len(invs)+len(refusals) == 0 {
		return nil
	}
	for {
		err := r.send(ctx, invs, refusals, fields)
		if err != nil && ctx.Err() != nil {
			r.note(&r.sendErr, nil) // the message is no longer this route's to send
			return ctx.Err()
		}
		if r.note(&r.sendErr, err); err == nil {
			return nil
		}
		wake.Sleep(ctx, retryInterval)
	}
}

func (r *route) translate(f *fields) (invs []event.Invalidation, refusals []refusal) {
	passes, unreadable := r.passes(f)
	if !passes {
		return nil, nil
	}
	// These only inform, so one that cannot be read is left out.
	reason, _ := f.lookup("reason")
	traceParent, _ := f.lookup("traceparent")
	for _, target := range r.targets {
		inv, err := target.Fill(f.lookup)
		if unreadable != nil {
			err = unreadable
		}
		if err != nil {
			refusals = append(refusals, refusal{target.Aggregate, err})
			continue
		}
		inv.Reason, inv.TraceParent = reason, traceParent
		invs = append(invs, inv)
	}
	return invs, refusals
}

// passes applies When. A message that it cannot judge passes with an error, to
// be rejected where someone will see it.
func (r *route) passes(f *fields) (passes bool, unreadable error) {
	for _, c := range r.when {
		value, err := f.lookup(c.field)
		if err != nil && !errors.Is(err, errMissing) {
			unreadable = fmt.Errorf("when: %w", err)
		} else if err != nil || !slices.Contains(c.values, value) {
			return false, nil
		}
	}
	return true, unreadable
}

func (r *route) send(ctx context.Context, invs []event.Invalidation, refusals []refusal, f *fields) error {
	if _, err := r.client.Emit(ctx, invs...); err != nil {
		return err
	}
	for _, refused := range refusals {
		rejection := store.Rejection{Source: "route " + r.name, Cause: refused.cause.Error(), Event: f.String()}
		if err := r.store.Reject(ctx, refused.aggregate, rejection); err != nil {
			return err
		}
		r.mu.Lock()
		r.rejections++
		r.mu.Unlock()
	}
	return nil
}
