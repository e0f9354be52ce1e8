package queue

import (
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// A commit stores the tags that its rebuild has reported, and a tag's event finds its keys in that index. A rebuild
// that is running has not reported yet. So mark first notes the tag as heard, and the commit looks there.

// tagsDigest stands for a key's tags in its record, so that they are read only when they change.
func tagsDigest(tags []string) string {
	if len(tags) == 0 {
		return ""
	}
	sum := sha256.Sum256([]byte(strings.Join(tags, store.Separator)))
	return string(sum[:12])
}

// saveTags gives a key these tags, or none.
func (tx *transaction) saveTags(key string, tags []string) {
	old := split(tx.get(tagsField(key)))
	for _, tag := range old {
		if _, isKept := slices.BinarySearch(tags, tag); !isKept {
			tx.zrem(tx.keys.tagged(), tag+store.Separator+key)
		}
	}
	for _, tag := range tags {
		if _, isOld := slices.BinarySearch(old, tag); !isOld {
			tx.zadd(tx.keys.tagged(), 0, tag+store.Separator+key)
		}
	}
	tx.set(tagsField(key), strings.Join(tags, store.Separator))
}

// lastHeard returns the position of the last event that had one of the tags, while a rebuild ran.
func (tx *transaction) lastHeard(tags []string) (last state.Position) {
	for _, tag := range tags {
		last = state.Later(last, state.ParsePosition(tx.get(heardField(tag))))
	}
	return last
}

// missedTag is like lastHeard. But once it knows of an event after claimed, later ones change
// nothing, and it does not make the step depend on them: a hot tag would hold the commit up.
func (tx *transaction) missedTag(tags []string, claimed state.Position) state.Position {
	for _, tag := range tags {
		if heard := state.ParsePosition(tx.known[heardField(tag)]); claimed.Before(heard) {
			return heard
		}
	}
	return tx.lastHeard(tags)
}

func (tx *transaction) noteHeard(tag string, at state.Position) {
	if tx.lastHeard([]string{tag}).Before(at) {
		tx.zadd(tx.keys.heard(), tx.now, tag)
		tx.set(heardField(tag), at.String())
	}
}

// oldestClaim returns the lowest position that a running rebuild has claimed. Any that starts from now on claims at least the end.
func (tx *transaction) oldestClaim(ctx context.Context) (state.Position, error) {
	claims, err := tx.store.Redis().ZRange(ctx, tx.keys.leases(), 0, -1).Result()
	oldest := tx.end
	for _, text := range claims {
		if claimed := state.ParseClaim(text).Claimed; claimed.Before(oldest) {
			oldest = claimed
		}
	}
	return oldest, err
}

// forgetHeard drops a page of the tags that every running rebuild covers.
func (q *Queue) forgetHeard(ctx context.Context) (hasMore bool, err error) {
	tags, err := q.store.Redis().ZRange(ctx, q.keys.heard(), 0, store.MaxBatch-1).Result()
	if err != nil {
		return false, err
	}
	fields, tx := make([]string, len(tags)), q.begin()
	for i, tag := range tags {
		fields[i] = heardField(tag)
	}
	if err := tx.look(ctx, fields...); err != nil {
		return false, err
	}
	covered, err := tx.oldestClaim(ctx)
	if err != nil {
		return false, err
	}
	steps, hasMore := make([]step, len(tags)), len(tags) == store.MaxBatch
	for i, tag := range tags {
		steps[i] = func() {
			if covered.Before(tx.lastHeard(tags[i : i+1])) {
				hasMore = false
				return
			}
			tx.zrem(tx.keys.heard(), tag)
			tx.set(heardField(tag), "")
		}
	}
	err = tx.run(ctx, steps, nil)
	return hasMore, err
}
