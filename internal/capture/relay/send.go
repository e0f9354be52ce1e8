package relay

import (
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/delivery"
)

func (r *Relay) sendRows(ctx context.Context, rows []row) (sent []row, err error) {
	forms, err := r.formsFor(ctx, rows)
	if err != nil {
		return nil, err
	}
	invs := make([]event.Invalidation, 0, len(rows))
	for _, next := range rows {
		if next.fault == nil {
			invs = append(invs, next.inv)
		} else if next.isNoKey() && forms[next.inv.Aggregate].HasOtherSpellings() {
			invs = append(invs, event.Invalidation{Aggregate: next.inv.Aggregate, All: true, Reason: next.inv.Reason})
		}
	}
	return r.deliver(ctx, rows, invs, forms)
}

// deliver sends the invalidations of some rows, and returns the rows that are done with.
func (r *Relay) deliver(ctx context.Context, rows []row, invs []event.Invalidation, forms spellings) (sent []row, err error) {
	invs, misspelt := forms.widen(r.stemFloods(ctx, invs))
	refused, err := r.emit(ctx, invs)
	bad := slices.DeleteFunc(slices.Clone(rows), func(next row) bool { return next.fault == nil })
	if err == nil && len(bad)+len(misspelt) > 0 {
		err = r.reject(ctx, append(bad, misspelt...))
	}
	if err != nil {
		return nil, fmt.Errorf("sending to Redis: %w", err)
	}
	if len(refused) == 0 {
		return rows, nil
	}
	return slices.DeleteFunc(slices.Clone(rows), func(kept row) bool { return kept.fault == nil && refused[kept.inv.Aggregate] != nil }), nil
}

// widen returns the invalidations in all their spellings. It also returns, as a row with
// a fault, the first of each aggregate's that cannot be a key, and so has become all.
func (forms spellings) widen(invs []event.Invalidation) (widened []event.Invalidation, misspelt []row) {
	if len(forms) == 0 {
		return invs, nil
	}
	widened = make([]event.Invalidation, 0, len(invs))
	for _, inv := range invs {
		var err error
		widened, err = forms[inv.Aggregate].Widen(widened, inv)
		if err != nil && !slices.ContainsFunc(misspelt, func(other row) bool { return other.inv.Aggregate == inv.Aggregate }) {
			misspelt = append(misspelt, row{inv: inv, fault: fmt.Errorf("%.80q is not a spelling that a key may have, so all keys were invalidated", inv.Key)})
		}
	}
	return widened, misspelt
}

// emit sends invalidations. The empty name is refused if any aggregate with tags is.
func (r *Relay) emit(ctx context.Context, invs []event.Invalidation) (refused map[string]error, err error) {
	isSpread := slices.ContainsFunc(invs, delivery.IsForAllTagged)
	if invs, err = delivery.Spread(ctx, r.store, invs); err != nil {
		return nil, err
	}
	if err := r.noteFed(ctx, invs); err != nil {
		return nil, err
	}
	// Emit makes one entry of identical rows, so a bulk update costs Redis little.
	refused, err = r.sender.Deliver(ctx, invs, r.send)
	for _, inv := range invs {
		if isSpread && !inv.IsOneKey() && refused[inv.Aggregate] != nil {
			refused[""] = refused[inv.Aggregate]
		}
	}
	return refused, err
}

func (r *Relay) reject(ctx context.Context, rows []row) error {
	for _, bad := range rows {
		aggregate := bad.inv.Aggregate
		if event.CheckAggregate(aggregate) != nil {
			aggregate = Unnamed
		}
		rejection := delivery.Rejection{Source: "outbox " + r.name, Cause: bad.fault.Error(), Event: bad.String()}
		if err := delivery.Reject(ctx, r.store, aggregate, rejection); r.store.ConcernsOneAggregate(err) {
			r.log.Warn().Err(err).Str("cause", rejection.Cause).Str("row", rejection.Event).Msg("outbox row rejected, but not recorded")
		} else if err != nil {
			return err
		}
	}
	r.log.Warn().Int("rows", len(rows)).AnErr("first_cause", rows[0].fault).Msg("outbox rows rejected; see `settle rejected`")
	return nil
}
