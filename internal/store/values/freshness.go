package values

import (
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// Freshness is what a read has found of how current a value is.
type Freshness struct {
	IsOwed     bool         // an invalidation waits for its rebuild
	AsOf       state.Time   // it reflects every change that committed before
	Doubt      *state.Doubt // why it is unproved, if it is
	IsDueAgain bool         // a reader should have it rebuilt for that
	IsDormant  bool         // it is owed one that only a reader sets going
	IsUnnoted  bool         // a reader should say that it is there
	Proof      *store.Proof
}

// IsStale reports whether the value is owed a rebuild, or unproved.
func (f *Freshness) IsStale() bool { return f.IsOwed || f.Doubt != nil }

// Judge takes a proof from before the key's record was read. Set IsOwed first.
func (v *Value) Judge(proof *store.Proof, key string, tags []string, record *state.Record) {
	now, claimed := proof.Now(), v.Header.Fence.Time()
	asOf, doubt := proof.AsOf(key, tags, claimed)
	v.Proof, v.AsOf = proof, min(asOf, now)
	if now.Sub(asOf) > proof.MaxLag {
		v.Doubt, v.IsDueAgain = doubt, !doubt.EndsByRebuild && record.IsDueAgain(now, proof.MaxLag)
	}
	v.IsDormant, v.IsUnnoted = record.Value.IsOutdated && record.Value.Fence == v.Header.Fence, record.IsUnnoted(now, proof.DormantAfter)
	v.IsOwed = v.IsOwed || v.IsDormant
	if v.IsOwed {
		v.AsOf = min(v.AsOf, claimed)
	}
	if expires := v.Header.Expires; expires != 0 {
		v.Life.Left = max(expires.Sub(now), 0).Duration()
	}
}

// Settle takes the time of a barrier that the value has passed, which may be later than any worker has vouched for yet.
func (f *Freshness) Settle(barrier state.Time) {
	isBeyondBarriers := f.Doubt != nil && (f.Doubt.Cause == state.Lost || f.Doubt.Cause == state.Unreadable)
	if isBeyondBarriers {
		return
	}
	f.AsOf = max(f.AsOf, barrier)
	if f.AsOf >= f.Proof.Limit() {
		f.Doubt, f.IsDueAgain = nil, false
	}
}
