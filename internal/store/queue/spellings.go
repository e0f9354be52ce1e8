package queue

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// Spellings stand beside other relays' for a minute after they were last shared, and alone for an hour.
const spellingsPatience, spellingsLife = 60_000, 3_600_000

// ShareSpellings gives a text to every later Rebuild of the aggregate. If that is news to keys
// which were built without it, it invalidates them all. Call it again every few seconds.
func (q *Queue) ShareSpellings(ctx context.Context, spellings string) error {
	tx, pipe := q.begin(), q.store.Redis().Pipeline()
	tx.drains = true
	var hasKeys *redis.IntCmd
	if err := tx.lookWith(ctx, pipe, func() { hasKeys = pipe.Exists(ctx, q.keys.index()) }, spellingsField, unvettedField); err != nil {
		return err
	}
	return tx.run(ctx, nil, func() {
		shared := map[string]state.Time{}
		_ = json.Unmarshal([]byte(tx.get(spellingsField)), &shared)
		// A worker that has no relay of its own may have built a key that these would refuse, or tag.
		isNew := tx.now.Sub(shared[spellings]) > spellingsLife
		if isNew && tx.get(unvettedField) != "" && hasKeys.Val() > 0 {
			tx.do(delivery.Command(tx.store, event.Invalidation{Aggregate: tx.Aggregate, All: true, Reason: "spelling changed"})...)
		}
		shared[spellings] = tx.now
		maps.DeleteFunc(shared, func(_ string, at state.Time) bool { return tx.now.Sub(at) > spellingsPatience })
		tx.set(spellingsField, store.JSON(shared))
	})
}

func currentSpellings(stored string, now state.Time) []string {
	if stored == "" {
		return nil
	}
	var shared map[string]state.Time
	_ = json.Unmarshal([]byte(stored), &shared)
	maps.DeleteFunc(shared, func(_ string, at state.Time) bool { return now.Sub(at) > spellingsLife })
	return slices.Sorted(maps.Keys(shared))
}
