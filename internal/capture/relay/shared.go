package relay

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/store/fleet"
)

// A row that several aggregates share cannot wait for one whose stream Redis refuses, and nor can the log.
// That one is skipped, and all its keys are invalidated before it passes a barrier again.

func (r row) isShared() bool {
	return strings.HasPrefix(r.inv.Aggregate, trigger.ListMark) && len(r.inv.Aggregate) <= trigger.LongestList && r.fault == nil
}

// A sendRowsFunc returns the rows that it is done with.
type sendRowsFunc func(context.Context, []row) (sent []row, err error)

// sendSharing lets send have only rows of one aggregate each.
func (r *Relay) sendSharing(ctx context.Context, send sendRowsFunc, rows []row) (sent []row, err error) {
	if !slices.ContainsFunc(rows, row.isShared) {
		return send(ctx, rows)
	}
	var own, shares []row
	for i, next := range rows {
		if !next.isShared() {
			own = append(own, next)
		} else {
			sent, shares = append(sent, next), appendShares(shares, next)
		}
		if len(shares) >= batchSize || i == len(rows)-1 {
			if err := r.sendOrSkip(ctx, send, shares); err != nil {
				return nil, err
			}
			shares = nil
		}
	}
	if len(own) > 0 {
		own, err = send(ctx, own)
	}
	return append(sent, own...), err
}

func appendShares(shares []row, shared row) []row {
	for _, aggregate := range strings.Split(shared.inv.Aggregate, trigger.ListMark)[1:] {
		share := shared
		share.inv.Aggregate = aggregate
		share.fault = validate(share.inv)
		shares = append(shares, share)
	}
	return shares
}

func (r *Relay) sendOrSkip(ctx context.Context, send sendRowsFunc, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	sent, err := send(ctx, rows)
	if err != nil || len(sent) == len(rows) {
		return err
	}
	unsent := map[string]int{}
	for _, next := range rows {
		unsent[next.inv.Aggregate]++
	}
	for _, next := range sent {
		unsent[next.inv.Aggregate]--
	}
	for aggregate, count := range unsent {
		if count > 0 && err == nil {
			err = fleet.NoteSkipped(ctx, r.store, aggregate, rand.Text())
		}
	}
	return err
}

// healSkipped returns the aggregates whose streams Redis still refuses.
func (r *Relay) healSkipped(ctx context.Context) (refused map[string]error, err error) {
	skipped, err := fleet.Skipped(ctx, r.store)
	if err != nil || len(skipped) == 0 {
		return nil, err
	}
	var invs []event.Invalidation
	for _, aggregate := range slices.Sorted(maps.Keys(skipped)) {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, All: true, Reason: "Redis had refused its stream"})
	}
	refused, err = r.emit(ctx, invs)
	for aggregate, token := range skipped {
		if err == nil && refused[aggregate] == nil {
			err = fleet.NoteMended(ctx, r.store, aggregate, token)
		}
	}
	return refused, err
}
