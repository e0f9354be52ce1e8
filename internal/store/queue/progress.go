package queue

import (
	"context"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// Progress adds to a reading what has become of the marked events. Two tell whether all that had
// arrived by the first is done by the second. Every wait for more than one key goes by this.
type Progress struct {
	store.Reading
	Paused       bool
	MixedWirings bool
	Held         map[string]string // dependents whose streams Redis refuses, and why

	// These are of the key that has been owed a rebuild for longest.
	OwedKey   string
	OwedSince state.Time // none if none is
	Error     string
	Parked    bool

	awaitsWorker              bool            // it has events, and nothing else yet
	awaitedTag                *state.Position // a tag reaches a key whose rebuild is running only when that commits
	firstForward, lastForward []redis.XMessage
}

// Progress takes time that does not grow with the aggregate's keys.
// Each part is read after those that hand work on to it, so none slips between them.
func (q *Queue) Progress(ctx context.Context) (p Progress, err error) {
	tx, k := q.begin(), q.keys
	if p.Reading, err = q.Verify(ctx); err != nil {
		return p, err
	}
	if !p.IsKnown {
		count, err := q.store.Redis().XLen(ctx, k.Events()).Result()
		return Progress{awaitsWorker: count > 0}, err
	}
	if err := tx.fetch(ctx, pausedField, definitionsField, lastHeardField); err != nil {
		return p, err
	}
	p.Paused, p.MixedWirings = tx.known[pausedField] != "", differ(parseDefinitions(tx.known[definitionsField]), wiringOf)
	if heard := tx.known[lastHeardField]; heard != "" {
		tx.end = p.End
		claimed, err := tx.oldestClaim(ctx)
		if err != nil {
			return p, err
		}
		if claimed.Before(state.ParsePosition(heard)) {
			p.awaitedTag = &claimed
		}
	}

	pipe := q.store.Redis().Pipeline()
	owed := pipe.ZRangeWithScores(ctx, k.stale(), 0, 0)
	first, last := pipe.XRangeN(ctx, k.Dependents(), "-", "+", 1), pipe.XRevRangeN(ctx, k.Dependents(), "+", "-", 1)
	held := pipe.HGetAll(ctx, k.Held())
	if _, err := pipe.Exec(ctx); err != nil {
		return p, err
	}
	p.firstForward, p.lastForward, p.Held, p.OwedSince = first.Val(), last.Val(), held.Val(), lowestScore(owed)
	if p.OwedSince != 0 {
		p.OwedKey, _ = owed.Val()[0].Member.(string)
		err = tx.fetch(ctx, p.OwedKey)
		record, _ := state.Decode(tx.known[p.OwedKey])
		p.Error, p.Parked = record.Failure.Error, record.Failure.Parked
	}
	return p, err
}

// HasMarked reports whether each key that the events of earlier concern is owed a rebuild, or has had it.
func (p Progress) HasMarked(earlier Progress) bool {
	if !p.IsKnown {
		return !p.awaitsWorker
	}
	return p.Reading.HasMarked(&earlier.Reading) && p.HasPassed(&earlier.Reading, p.WalkOfAll) && p.HasPassed(&earlier.Reading, p.awaitedTag)
}

// OwesFrom reports whether a key is still owed a rebuild for one of them.
func (p Progress) OwesFrom(earlier Progress) bool {
	latest := earlier.Now
	if !earlier.HasMarked(earlier) { // an event whose ID is ahead of the clock counts from when it is marked
		latest = max(latest, state.Time(min(earlier.End.ID.Ms, math.MaxInt64)))
	}
	return p.OwedSince != 0 && (p.OwedSince <= latest || !earlier.IsKnown)
}

// HasForwarded reports whether what earlier had for its dependents has left.
func (p Progress) HasForwarded(earlier Progress) bool {
	if len(p.firstForward) == 0 || len(earlier.lastForward) == 0 {
		return true
	}
	first, _ := state.ParseID(p.firstForward[0].ID)
	last, _ := state.ParseID(earlier.lastForward[0].ID)
	return last.Before(first)
}
