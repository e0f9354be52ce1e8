package client

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/queue"
)

// A tail keeps the keys that it watches from going dormant, and makes up for those that have.

func (t *tail) noteWatches(ctx context.Context, prefixes []string) error {
	if proof, err := t.store.Proof(ctx, t.aggregate); err != nil || proof.DormantAfter == 0 {
		return nil //nolint:nilerr // keepPrefixesAwake does it once there is a proof
	}
	return queue.Of(t.store, t.aggregate).NoteWatches(ctx, prefixes)
}

func (t *tail) keepPrefixesAwake(ctx context.Context) {
	if t.proof == nil || t.proof.DormantAfter == 0 || time.Since(t.noted) < state.NoteReadsEvery(t.proof.DormantAfter).Duration() {
		return
	}
	t.mu.Lock()
	prefixes := slices.Compact(slices.Sorted(maps.Values(t.whole)))
	t.mu.Unlock()

	began := time.Now()
	if prefixes != nil && queue.Of(t.store, t.aggregate).NoteWatches(ctx, prefixes) != nil {
		return
	}
	// As when this process could not reach Redis, and the workers could.
	hasLapsed := !t.noted.IsZero() && time.Since(t.noted) > state.WatchLasts(t.proof.DormantAfter).Duration()
	if hasLapsed && t.resetDormant(ctx, prefixes) != nil {
		return
	}
	t.noted = began
}

// resetDormant tells the watchers of those prefixes under which a change has gone by unbuilt.
func (t *tail) resetDormant(ctx context.Context, prefixes []string) error {
	hasDormant := map[string]bool{}
	for _, prefix := range prefixes {
		var err error
		if hasDormant[prefix], err = queue.Of(t.store, t.aggregate).HasDormant(ctx, prefix); err != nil {
			return err
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for m, prefix := range t.whole {
		if hasDormant[prefix] {
			m.reset(t.aggregate, t.cursor)
		}
	}
	return nil
}

// notifyOnceAwake has the next check that finds the key awake send its state, though its version be the same.
func (t *tail) notifyOnceAwake(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.named[key].version = 0
}
