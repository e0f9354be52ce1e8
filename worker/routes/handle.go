package routes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/delivery"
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
	invs, refusals := r.translate(ctx, fields)
	if len(invs)+len(refusals) == 0 {
		return nil
	}
	for {
		err := r.send(ctx, invs, refusals, fields)
		if err != nil && ctx.Err() != nil {
			r.note(&r.sendErr, nil) // the message is no longer this route's to send
			return ctx.Err()
		}
		r.note(&r.sendErr, err)
		if err == nil {
			return nil
		}
		wake.Sleep(ctx, retryInterval)
	}
}

func (r *route) translate(ctx context.Context, f *fields) (invs []event.Invalidation, refusals []refusal) {
	change, isChange := changeOf(f.msg)
	if isChange && change.isPassedOver() {
		return nil, nil
	}
	filler := template.Filler(f.lookup)
	if isChange {
		filler = change.filler(filler, "")
	}
	passes, unreadable := r.passes(filler)
	if !passes {
		return nil, nil
	}
	if isChange {
		change.mayHoldDefaults = r.oldRows.mayHoldDefaults()
		if isNews := r.oldRows.note(change, slices.ContainsFunc(r.targets, change.hidesOldKey)); isNews {
			r.log.Warn().Msg(lacksOldRows)
		}
	}
	// These only inform, so one that cannot be read is left out.
	reason, _ := f.lookup("reason")
	traceParent, _ := f.lookup("traceparent")
	for _, target := range r.targets {
		var found []event.Invalidation
		reach := func(filler template.Filler) ([]event.Invalidation, error) { return r.reach(ctx, target, filler) }
		err := unreadable
		if err == nil && isChange {
			found, err = change.reach(target, f.lookup, reach)
		} else if err == nil {
			found, err = reach(filler)
		}
		if err != nil {
			refusals = append(refusals, refusal{cmp.Or(target.Aggregate, unnamed), err})
		}
		for _, inv := range found {
			inv.Reason, inv.TraceParent = reason, traceParent
			invs = append(invs, inv)
		}
	}
	return invs, refusals
}

// unnamed is the aggregate whose rejected stream takes the refusals of a target that names none.
const unnamed = "settle_routes"

// reach returns what one target becomes. A lookup that fails is no fault of the message, and becomes all.
func (r *route) reach(ctx context.Context, target template.Target, filler template.Filler) ([]event.Invalidation, error) {
	if target.Lookup == nil {
		inv, err := target.Fill(filler)
		if err != nil {
			return nil, err
		}
		return []event.Invalidation{inv}, nil
	}
	args, err := target.Lookup.Fill(filler)
	if err != nil {
		return nil, err
	}
	found, err := target.Find(ctx, r.finder, [][]string{args})
	if err != nil {
		err = fmt.Errorf("a lookup for %s failed, so all keys were invalidated: %w", target.Aggregate, err)
	}
	if ctx.Err() == nil {
		r.note(&r.lookupErr, err)
	}
	return found, nil
}

// passes applies When. A message that it cannot judge passes with an error, to
// be rejected where someone will see it.
func (r *route) passes(filler template.Filler) (passes bool, unreadable error) {
	for _, c := range r.when {
		value, err := filler(c.field)
		if err != nil && !errors.Is(err, errMissing) {
			unreadable = fmt.Errorf("when: %w", err)
		} else if err != nil || !slices.Contains(c.values, value) {
			return false, nil
		}
	}
	return true, unreadable
}

func (r *route) send(ctx context.Context, invs []event.Invalidation, refusals []refusal, f *fields) error {
	if err := r.deliver(ctx, invs); err != nil {
		return err
	}
	for _, refused := range refusals {
		rejection := delivery.Rejection{Source: "route " + r.name, Cause: refused.cause.Error(), Event: f.String()}
		if err := delivery.Reject(ctx, r.store, refused.aggregate, rejection); err != nil && !r.store.ConcernsOneAggregate(err) {
			return err
		}
		r.mu.Lock()
		r.rejections++
		r.mu.Unlock()
	}
	return nil
}

// deliver sends a message's invalidations. Those that Redis refuses are held beside
// the keys of a target that took its own, so that the route goes on for that one.
func (r *route) deliver(ctx context.Context, invs []event.Invalidation) error {
	invs, err := delivery.Spread(ctx, r.store, invs)
	if err != nil {
		return err
	}
	refused, err := r.sender.Deliver(ctx, invs, r.client.Emit)
	isRefused := func(inv event.Invalidation) bool { return refused[inv.Aggregate] != nil }
	if err != nil || !slices.ContainsFunc(invs, isRefused) {
		return err
	}
	hosts := slices.Clone(r.aggregates)
	for _, inv := range invs { // of a tag that was spread; their workers send it on
		hosts = append(hosts, inv.Aggregate)
	}
	for _, host := range hosts {
		if refused[host] == nil {
			return r.sender.Hold(ctx, host, invs, refused)
		}
	}
	return cmp.Or(r.sender.Err(), errors.New("a target's stream was refused"))
}

// releaseHeld sends on what deliver has held. The hosts' workers do too, if they have any.
func (r *route) releaseHeld(ctx context.Context) {
	if len(r.aggregates) < 2 && r.shared == nil {
		return
	}
	for _, host := range r.aggregates {
		for more := r.sender.Barred()[host] == nil; more; {
			sentAny, err := r.sender.Release(ctx, host, r.client.Emit)
			more = sentAny && err == nil
		}
	}
}
