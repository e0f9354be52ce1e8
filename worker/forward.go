package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/store"
)

// outgoingKept is how many entries may wait for upkeep, and so share its round trips.
const outgoingKept = 1024

// dependentsOf returns what a change of the key's value invalidates.
func (a *aggregate) dependentsOf(r store.Rebuild, groups map[string]string) (dependents []store.Dependent, err error) {
	for _, target := range a.dependents {
		var d store.Dependent
		if filler := template.FromKey(r.Key, groups); target.Lookup == nil {
			d.Invalidation, err = target.Fill(filler)
		} else {
			d.Invalidation, d.Lookup = target.Everything(), target.Lookup.ID
			d.Args, err = target.Lookup.Fill(filler)
		}
		if err != nil {
			return nil, fmt.Errorf("on_change of %s: %w", target.Aggregate, err)
		}
		if d.Reason = r.Reason; len(r.TraceParents) > 0 {
			d.TraceParent = r.TraceParents[len(r.TraceParents)-1]
		}
		dependents = append(dependents, d)
	}
	return dependents, nil
}

// dependentsOfUnbuilt returns all that might follow, had every key that the change concerns been rebuilt.
func (a *aggregate) dependentsOfUnbuilt(change store.Unbuilt) (dependents []store.Dependent) {
	known := a.pattern.FromKey(change.Key)
	if change.IsPrefix {
		known = a.pattern.FromPrefix(change.Key)
	}
	if known == nil {
		return nil // it concerns no key of ours; if it does one of another replica's, rewiring follows
	}
	for _, target := range a.dependents {
		d := store.Dependent{Invalidation: target.Cover(known)}
		if args, areKnown := target.Lookup.Known(known); areKnown {
			d.Lookup, d.Args = target.Lookup.ID, args
		}
		if d.Reason = change.Reason; d.All || d.Validate() == nil { // or it is longer than any key
			dependents = append(dependents, d)
		}
	}
	return dependents
}

// resolve runs each lookup for all the dependents that need it. One that fails, or that
// is another replica's, leaves them as they are: an invalidation of all.
func (a *aggregate) resolve(ctx context.Context, dependents []store.Dependent) (invs []event.Invalidation) {
	for _, target := range a.dependents {
		if target.Lookup == nil {
			continue
		}
		var (
			args  [][]string
			cause event.Invalidation
		)
		isOfTarget := func(d store.Dependent) bool { return d.Lookup == target.Lookup.ID }
		for _, d := range dependents {
			if isOfTarget(d) {
				args, cause = append(args, d.Args), d.Invalidation
			}
		}
		if args == nil {
			continue
		}
		found, err := target.Find(ctx, a.worker.opts.Finder, args)
		if err != nil {
			a.log.Error().Err(err).Str("dependent", target.Aggregate).Msg("lookup failed; invalidating all of the dependent's keys")
		}
		for _, inv := range found {
			inv.Reason, inv.TraceParent = cause.Reason, cause.TraceParent
			invs = append(invs, inv)
		}
		dependents = slices.DeleteFunc(dependents, isOfTarget)
	}
	for _, d := range dependents {
		invs = append(invs, d.Invalidation)
	}
	return invs
}

// forwardSoon hands upkeep an entry that a script has added, if it has added one.
func (a *aggregate) forwardSoon(id string) {
	if id == "" {
		return
	}
	select {
	case a.outgoing <- id:
	default: // it is safe in Redis, and a sweep finds it
	}
}

// forward carries the entries on, and with them all others that wait.
func (a *aggregate) forward(ctx context.Context, ids ...string) error {
	for len(a.outgoing) > 0 && len(ids) < outgoingKept {
		ids = append(ids, <-a.outgoing)
	}
	if len(ids) == 0 {
		return nil
	}
	a.scheduleSweep() // in case a dependent refuses them
	return a.forwarder.Forward(ctx, ids)
}

// forwardLeftovers carries on what a dead worker has left.
func (a *aggregate) forwardLeftovers(ctx context.Context) error {
	ids, err := a.queue.Leftovers(ctx)
	if err != nil || len(ids) == 0 {
		return err
	}
	if err := a.forward(ctx, ids...); err != nil {
		return err
	}
	a.sweep.Raise()
	return nil
}

// releaseHeld sends a dependent what it had refused, if it is well again.
func (a *aggregate) releaseHeld(ctx context.Context) error {
	sentAny, err := a.forwarder.Release(ctx)
	if sentAny {
		a.sweep.Raise()
	}
	return err
}
