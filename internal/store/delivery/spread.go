package delivery

import (
	"context"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// IsForAllTagged reports whether inv is for every aggregate that has tags.
func IsForAllTagged(inv event.Invalidation) bool { return inv.Aggregate == "" }

// Spread replaces each invalidation that names no aggregate with one for each that has tags.
func Spread(ctx context.Context, s *store.Store, invs []event.Invalidation) (spread []event.Invalidation, err error) {
	if !slices.ContainsFunc(invs, IsForAllTagged) {
		return invs, nil
	}
	tagged, err := fleet.Tagged(ctx, s)
	for _, inv := range invs {
		if !IsForAllTagged(inv) {
			spread = append(spread, inv)
			continue
		}
		for _, inv.Aggregate = range tagged {
			spread = append(spread, inv)
		}
	}
	return spread, err
}

// emitSpread gives what it spreads a receipt that is of no key. A read with that rebuilds its own.
func emitSpread(ctx context.Context, s *store.Store, invs []event.Invalidation, replicas int) ([]event.Receipt, error) {
	named := slices.DeleteFunc(slices.Clone(invs), IsForAllTagged)
	spread, err := Spread(ctx, s, slices.DeleteFunc(slices.Clone(invs), func(inv event.Invalidation) bool { return !IsForAllTagged(inv) }))
	if err != nil {
		return nil, err
	}
	given, err := emit(ctx, s, append(named, spread...), replicas, 0)
	if err != nil {
		return nil, err
	}
	receipts := make([]event.Receipt, len(invs))
	for i, inv := range invs {
		if IsForAllTagged(inv) {
			receipts[i] = receipt(inv, state.ID{}.String())
		} else {
			receipts[i], given = given[0], given[1:]
		}
	}
	return receipts, nil
}
