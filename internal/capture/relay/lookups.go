package relay

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database/sqltext"
)

// sendLookups runs each lookup once, for all its rows. One that fails invalidates all instead.
func (r *Relay) sendLookups(ctx context.Context, rows []row) (sent []row, err error) {
	type ruleID struct{ aggregate, lookup string }
	byRule := map[ruleID][]row{}
	for _, next := range rows {
		if id := (ruleID{next.inv.Aggregate, next.lookup}); next.fault == nil {
			byRule[id] = append(byRule[id], next)
		}
	}
	// The rows are held meanwhile. If the server took them back, the same ones would be as slow again.
	inTime, cancel := context.WithTimeout(ctx, holdLimit/2)
	defer cancel()
	var invs []event.Invalidation
	for _, its := range byRule {
		last := its[len(its)-1]
		found, err := r.lookUp(inTime, its)
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if err != nil {
			found = []event.Invalidation{last.inv}
			r.noteLookupFault(fmt.Errorf("a lookup for %s, after %s, failed, so all keys were invalidated: %w", last.inv.Aggregate, last.inv.Reason, err))
		}
		for _, inv := range found {
			inv.Reason = last.inv.Reason
			invs = append(invs, inv)
		}
	}
	forms, err := r.formsFor(ctx, rows)
	if err != nil {
		return nil, err
	}
	return r.deliver(ctx, rows, invs, forms)
}

var errUnknownLookup = errors.New("its trigger is of another settle.yaml; " + trigger.Remedy)

func (r *Relay) lookUp(ctx context.Context, rows []row) ([]event.Invalidation, error) {
	runs := make([]lookup.Args, len(rows))
	for i, next := range rows {
		if err := json.Unmarshal([]byte(next.args), &runs[i]); err != nil {
			return nil, fmt.Errorf("its arguments are too long, or no list of texts: %w", err)
		}
	}
	id := rows[0].lookup
	if report, isReport := r.reportOf(rows[0].inv.Aggregate, id); isReport {
		return r.tagsOfRows(ctx, rows[0].inv.Aggregate, report, runs), nil
	}
	if target, isDerived := install.DerivedTarget(rows[0].inv.Aggregate, id); isDerived {
		query := "select * from " + sqltext.Name(id) + "($1::text::jsonb)"
		if rules := r.logRules.Load(); rules != nil {
			query = cmp.Or(rules.Lookups[id], query)
		}
		found, err := r.finder.Call(ctx, r.db, query, target, runs)
		if tested, isTested := r.watch.latest.Load().Tested[target.Aggregate][id]; isTested && err == nil {
			found = r.narrow(ctx, tested, runs, found)
		}
		return found, err
	}
	for _, rule := range r.spec.Rules() {
		if rule.Target.Lookup != nil && rule.Target.Lookup.ID == id {
			return r.finder.Run(ctx, rule.Target, runs)
		}
	}
	return nil, errUnknownLookup
}

func (r *Relay) noteLookupFault(err error) {
	if isNew := r.lookupFaults.note(err); isNew {
		r.log.Error().Err(err).Msg("lookup failed")
	}
}

// lookupFaults keeps the last one for long enough to be seen.
type lookupFaults struct {
	mu    sync.Mutex
	fault error
	at    time.Time
}

func (l *lookupFaults) note(err error) (isNew bool) {
	isNew = l.last() == nil
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fault, l.at = err, time.Now()
	return isNew
}

func (l *lookupFaults) last() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.at) > time.Minute {
		return nil
	}
	return l.fault
}
