package client

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// doubts are those that are past max_lag, as a tail has last found them.
type doubts struct {
	whole *state.Doubt
	some  *state.Proof // of the others
}

// checkProof tells the watchers if there are doubts, or were. A Redis that does not answer becomes one, as the last proof ages.
func (t *tail) checkProof(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, slowPoll)
	defer cancel()
	if proof, err := t.store.Proof(limited, t.aggregate); err == nil {
		t.proof = proof
	}
	var found *doubts
	if t.proof != nil && t.proof.IsKnown {
		found = doubtsOf(t.proof)
	} else if t.proof != nil {
		return // it has no values to be unproved, and they get a proof before they are built
	}

	t.mu.Lock()
	if hadDoubts := t.doubts != nil; found != nil || hadDoubts {
		t.doubts = found
		for m := range t.doubting {
			m.putDoubts(t.aggregate, found)
		}
	}
	var named []string
	for key := range t.named {
		if found != nil && found.of(key) != nil {
			named = append(named, key)
		}
	}
	t.mu.Unlock()
	t.reprove(limited, named)
}

// reprove has watched keys rebuilt as often as keys that are read.
func (t *tail) reprove(ctx context.Context, keys []string) {
	for page := range slices.Chunk(keys, store.MaxBatch) {
		found, _ := values.Peek(ctx, t.store, t.aggregate, page) // the next poll tries again
		var due []string
		for i, value := range found {
			if value != nil && value.IsDueAgain {
				due = append(due, page[i])
			}
		}
		if due != nil {
			_ = queue.Of(t.store, t.aggregate).Reprove(ctx, t.proof, due)
		}
	}
}

func doubtsOf(proof *store.Proof) *doubts {
	overdue := proof.Overdue()
	switch {
	case overdue == nil:
		return nil
	case overdue[0].IsWhole():
		return &doubts{whole: overdue[0]}
	}
	some := make([]state.Doubt, len(overdue))
	for i, doubt := range overdue {
		some[i] = *doubt
	}
	return &doubts{some: state.NewProof(some)}
}

// of takes any key to have the tags that are in doubt.
func (d *doubts) of(key string) *state.Doubt {
	if d.whole != nil {
		return d.whole
	}
	_, doubt := d.some.AsOf(key, nil, 0)
	for i := 0; doubt == nil && i < len(d.some.Doubts); i++ {
		if d.some.Doubts[i].Tags != nil {
			doubt = &d.some.Doubts[i]
		}
	}
	return doubt
}

// A subject is what a Standing is about.
type subject struct {
	Ref
	isKey bool
}

// concerning returns the doubts of an aggregate that the watcher must know of. d may be nil.
func (w *watcher) concerning(aggregate string, d *doubts) map[subject]*state.Doubt {
	found, whole := map[subject]*state.Doubt{}, subject{Ref: Ref{Aggregate: aggregate}}
	switch {
	case d == nil:
	case d.whole != nil:
		found[whole] = d.whole
	case w.versions != nil:
		for ref := range w.versions {
			if doubt := d.of(ref.Key); doubt != nil && ref.Aggregate == aggregate {
				found[subject{ref, true}] = doubt
			}
		}
	default:
		overlaps := func(prefix string) bool {
			return strings.HasPrefix(prefix, w.prefix) || strings.HasPrefix(w.prefix, prefix)
		}
		for i, doubt := range d.some.Doubts {
			if doubt.Tags != nil || slices.ContainsFunc(doubt.Prefixes, overlaps) {
				return map[subject]*state.Doubt{whole: &d.some.Doubts[i]}
			}
			for _, key := range doubt.Keys {
				if strings.HasPrefix(key, w.prefix) {
					found[subject{Ref{aggregate, key}, true}] = &d.some.Doubts[i]
				}
			}
		}
	}
	return found
}

// deliverDoubts yields what has changed, and reports whether to go on. New doubts come first, so that nothing seems fresh in between.
func (w *watcher) deliverDoubts(aggregate string, d *doubts) bool {
	tell := func(s subject, doubt *state.Doubt) bool {
		standing := &Standing{IsKey: s.isKey, Doubt: doubtOf(doubt)}
		return w.yield(Update{Notification: event.Notification{Aggregate: aggregate, Key: s.Key}, Standing: standing}, nil)
	}
	now := w.concerning(aggregate, d)
	for s, doubt := range now {
		if w.told[s] == doubt.Cause {
			continue
		}
		w.told[s] = doubt.Cause
		if !tell(s, doubt) {
			return false
		}
	}
	for _, s := range slices.Collect(maps.Keys(w.told)) {
		if s.Aggregate != aggregate || now[s] != nil {
			continue
		}
		delete(w.told, s)
		if !tell(s, nil) {
			return false
		}
	}
	return true
}
