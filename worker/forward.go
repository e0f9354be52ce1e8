package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
)

// dependentsOf returns what a change of the key's value invalidates.
func (a *aggregate) dependentsOf(r *queue.Rebuild, groups map[string]string) (dependents []delivery.Dependent, err error) {
	for _, target := range a.dependents {
		var d delivery.Dependent
		if filler := template.FromKey(r.Key, groups); target.Lookup == nil {
			d.Invalidation, err = target.Fill(filler)
		} else {
			d.Invalidation, d.Lookup = target.Everything(), target.Lookup.ID
			d.Args, err = target.Lookup.Fill(filler)
		}
		if err != nil {
			return nil, fmt.Errorf("on_change of %s: %w", target.Aggregate, err)
		}
		d.Reason = r.Reason
		if len(r.TraceParents) > 0 {
			d.TraceParent = r.TraceParents[len(r.TraceParents)-1]
		}
		dependents = append(dependents, d)
	}
	return dependents, nil
}

// dependentsOfUnbuilt returns all that might follow, had every key that the change concerns been rebuilt.
func (a *aggregate) dependentsOfUnbuilt(change delivery.Unbuilt) (dependents []delivery.Dependent) {
	known := a.pattern.FromKey(change.Key)
	if change.IsPrefix {
		known = a.pattern.FromPrefix(change.Key)
	}
	if known == nil {
		return nil // it concerns no key of ours; if it does one of another replica's, rewiring follows
	}
	for _, target := range a.dependents {
		d := delivery.Dependent{Invalidation: target.Cover(known)}
		if args, areKnown := target.Lookup.Known(known); areKnown {
			d.Lookup, d.Args = target.Lookup.ID, args
		}
		d.Reason = change.Reason
		if d.All || d.Validate() == nil { // or it is longer than any key
			dependents = append(dependents, d)
		}
	}
	return dependents
}

// reach returns what the changes would invalidate.
func (a *aggregate) reach(ctx context.Context, changes []delivery.Unbuilt) []event.Invalidation {
	var dependents []delivery.Dependent
	for _, change := range changes {
		dependents = append(dependents, a.dependentsOfUnbuilt(change)...)
	}
	return a.resolve(ctx, dependents)
}

// resolve runs each lookup for all the dependents that need it. One that fails, or that
// is another replica's, leaves them as they are: an invalidation of all.
func (a *aggregate) resolve(ctx context.Context, dependents []delivery.Dependent) (invs []event.Invalidation) {
	for _, target := range a.dependents {
		if target.Lookup == nil {
			continue
		}
		var (
			args  [][]string
			cause event.Invalidation
		)
		isOfTarget := func(d delivery.Dependent) bool { return d.Lookup == target.Lookup.ID }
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
