package queue

import (
	"context"
	"errors"
	"math"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
)

// Progress says how far an aggregate has come with its events. Two readings tell whether all that
// had arrived by the first is done by the second. Every wait for more than one key goes by this.
type Progress struct {
	Now          state.Time
	Paused       bool
	MixedWirings bool
	Held         map[string]string // dependents whose streams Redis refuses, and why

	// These are of the key that has been owed a rebuild for longest.
	OwedKey   string
	OwedSince state.Time // none if none is
	Error     string
	Parked    bool

	end                       state.Position
	unmarked                  *state.Position // the oldest event that may not have reached all its keys
	firstForward, lastForward []redis.XMessage
}

// Progress takes a reading, in time that does not grow with the aggregate's keys.
// Each part is read after those that hand work on to it, so none slips between them.
func (q *Queue) Progress(ctx context.Context) (p Progress, err error) {
	tx, k := q.begin(), q.keys
	if err := tx.look(ctx, pausedField, definitionsField, walksField, lastHeardField); errors.Is(err, ErrUnprepared) {
		// Its events wait for a first worker.
		count, err := q.store.Redis().XLen(ctx, k.Events()).Result()
		if count > 0 {
			p.unmarked = new(state.Position)
		}
		return p, err
	} else if err != nil {
		return p, err
	}
	p = Progress{Now: tx.clock.told, Paused: tx.known[pausedField] != "", MixedWirings: differ(parseDefinitions(tx.known[definitionsField]), wiringOf), end: tx.end}
	if p.unmarked, err = tx.oldestUnmarked(ctx); err != nil {
		return p, err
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

func (tx *transaction) oldestUnmarked(ctx context.Context) (oldest *state.Position, err error) {
	const mostWalks = 100
	lower := func(p state.Position) {
		if oldest == nil || p.Before(*oldest) {
			oldest = &p
		}
	}
	if tx.unmarked != nil {
		lower(tx.end.At(*tx.unmarked))
	}

	if tx.number(walksField) != 0 {
		names, err := tx.fetchWalks(ctx, mostWalks+1)
		if err != nil || len(names) > mostWalks { // too many to look at
			return new(state.Position), err
		}
		for _, name := range names {
			if walk, isUnderWay := tx.loadWalk(name); isUnderWay {
				lower(walk.News.Low)
			}
		}
	}

	// A tag reaches a key whose first rebuild is running only when that commits.
	if heard := tx.known[lastHeardField]; heard != "" {
		var claimed state.Position
		if claimed, err = tx.oldestClaim(ctx); claimed.Before(state.ParsePosition(heard)) {
			lower(claimed)
		}
	}
	return oldest, err
}

// HasMarked reports whether the events that earlier had have reached their keys.
func (p Progress) HasMarked(earlier Progress) bool {
	return p.unmarked == nil || earlier.end.Before(*p.unmarked) && earlier.end.Epoch == p.end.Epoch
}

// OwesFrom reports whether a key is still owed a rebuild for one of them.
func (p Progress) OwesFrom(earlier Progress) bool {
	latest := earlier.Now
	if earlier.unmarked != nil { // an event whose ID is ahead of the clock counts from when it is marked
		latest = max(latest, state.Time(min(earlier.end.ID.Ms, math.MaxInt64)))
	}
	return p.OwedSince != 0 && (p.OwedSince <= latest || earlier.Now == 0)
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
