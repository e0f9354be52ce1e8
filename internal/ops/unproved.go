package ops

import (
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// Unproved says that values read as stale, since Settle cannot show that they have every change older than max_lag.
type Unproved struct {
	Cause   state.Cause `json:"cause"`
	Reason  string      `json:"reason"`         // with what to do
	Since   time.Time   `json:"since,omitzero"` // changes from then on may be missing; left out if nobody knows
	Seconds Seconds     `json:"seconds"`        // how long ago that is, or else max_lag
	// Keys counts the keys, prefixes and tags that are unproved, if the others are not.
	Keys int `json:"keys,omitempty"`
}

func unprovedBy(doubt *state.Doubt, proof *store.Proof) *Unproved {
	age := proof.MaxLag
	if doubt.Since() != 0 {
		age = proof.Now().Sub(doubt.Since())
	}
	return &Unproved{Cause: doubt.Cause, Reason: doubt.Reason(), Since: doubt.Since().UTC(), Seconds: seconds(age.Duration())}
}

// unprovedOf returns nil if all of an aggregate's values are proved. The proof may be nil.
func unprovedOf(proof *store.Proof) *Unproved {
	if proof == nil {
		return nil
	}
	overdue := proof.Overdue()
	if overdue == nil {
		return nil
	}
	found := unprovedBy(slices.MinFunc(overdue, func(a, b *state.Doubt) int { return int(a.AsOf - b.AsOf) }), proof)
	for _, doubt := range overdue {
		found.Keys += doubt.Names()
	}
	return found
}

// standbyWarning is usual while a deploy moves to another database, and a fault if it lasts.
func standbyWarning(aggregate string, workers []fleet.Worker) []string {
	for _, w := range workers {
		if i := slices.IndexFunc(workers, func(other fleet.Worker) bool { return w.YieldsTo(other, aggregate) }); i >= 0 {
			return []string{fmt.Sprintf("the worker %s stands by, since it has another database than %s; finish the deploy, or give each a namespace of its own",
				w.ID, workers[i].ID)}
		}
	}
	return nil
}
