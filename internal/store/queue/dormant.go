package queue

import (
	"context"
	"encoding/json"
	"maps"
	"strings"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// NoteReads says that keys are being read or watched, so that they do not go dormant.
func (q *Queue) NoteReads(ctx context.Context, keys []string) error {
	return q.begin().update(ctx, keys, func(_ int, e *entry) { e.NoteRead() })
}

// watched has until when each prefix counts as watched.
type watched map[string]state.Time

func (tx *transaction) watched() watched {
	found := watched{}
	_ = json.Unmarshal([]byte(tx.get(watchedField)), &found)
	maps.DeleteFunc(found, func(_ string, until state.Time) bool { return until < tx.now })
	return found
}

// NoteWatches is NoteReads for all the keys under some prefixes.
func (q *Queue) NoteWatches(ctx context.Context, prefixes []string) error {
	const mostPrefixes = 200 // past that, the whole aggregate is watched
	tx := q.begin()
	if err := tx.look(ctx, watchedField); err != nil {
		return err
	}
	return tx.run(ctx, nil, func() {
		noted, until := tx.watched(), tx.now.Add(state.WatchLasts(tx.definition.DormantAfter))
		for _, prefix := range prefixes {
			noted[prefix] = until
		}
		if len(noted) > mostPrefixes {
			noted = watched{"": until}
		}
		tx.set(watchedField, store.JSON(noted))
	})
}

// HasDormant reports whether a key under the prefix has gone without a rebuild, of which its watchers have not heard.
func (q *Queue) HasDormant(ctx context.Context, prefix string) (bool, error) {
	found, err := q.store.Redis().ZRangeByLex(ctx, q.keys.dormant(), oneUnder(prefix, 0)).Result()
	return len(found) > 0, err
}

func (tx *transaction) saveDormancy(e *entry) {
	switch was, is := e.before.Value.IsOutdated, e.Value.IsOutdated; {
	case is && !was:
		tx.zadd(tx.keys.dormant(), 0, e.name)
	case was && !is:
		tx.zrem(tx.keys.dormant(), e.name)
	}
}

// restUnlessWatched tells dependents, since no rebuild will. If they read the key, that wakes it.
func (tx *transaction) restUnlessWatched(e *entry) {
	for prefix := range tx.watched() {
		if strings.HasPrefix(e.name, prefix) {
			e.NoteRead()
			return
		}
	}
	tx.passOn(delivery.Unbuilt{Key: e.name, Reason: e.Pending.Reason, Hops: e.hops})
	e.Rest()
}
