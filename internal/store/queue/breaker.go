package queue

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// nextProbe returns when a rebuild may start next, if the breaker is open.
func (tx *transaction) nextProbe() state.Time {
	last := state.Time(tx.number(probeField))
	if last.Add(state.BreakerLapses) <= tx.clock.told {
		return 0
	}
	return last.Add(state.ProbeEvery)
}

// breakerError returns why the breaker is open, if it is.
func (tx *transaction) breakerError() string {
	var breaker state.Breaker
	if tx.nextProbe() != 0 {
		_ = json.Unmarshal([]byte(tx.known[breakerField]), &breaker)
	}
	return breaker.Error
}

// updateBreaker counts rebuilds whose ends have been recorded.
func (tx *transaction) updateBreaker(ctx context.Context, endings []Ending, outcomes []Outcome) error {
	var opened state.Time // if it has closed now
	err := tx.run(ctx, nil, func() {
		var breaker state.Breaker
		stored, successes := tx.get(breakerField), 0
		_ = json.Unmarshal([]byte(stored), &breaker)
		isOpen, opens := tx.nextProbe() != 0, false
		for i, outcome := range outcomes {
			switch {
			case outcome.Kind == Stored || outcome.Kind == Unchanged:
				successes++
			case outcome.Kind == newlyFailed && !isOpen && !opens:
				opens = breaker.Fail(endings[i].Key, text.Cut(endings[i].Fault.Error, store.MaxErrorLen), tx.now)
			}
		}
		opened = 0
		if successes > 0 {
			opened, opens = breaker.Opened, false
			breaker.Succeed(successes)
		}

		switch updated := store.JSON(breaker); {
		case len(breaker.Keys) == 0 && stored != "":
			tx.set(breakerField, "")
			tx.set(probeField, "")
			tx.soonest = tx.now
		case len(breaker.Keys) > 0 && updated != stored:
			tx.set(breakerField, updated)
		}
		if opens {
			tx.set(probeField, strconv.FormatInt(int64(tx.now), 10))
		}
	})
	if err != nil || opened == 0 {
		return err
	}
	return tx.hurryRetries(ctx, opened)
}

// hurryRetries spares the keys that failed before the breaker opened the rest of their delays. Later ones have none to speak of.
func (q *Queue) hurryRetries(ctx context.Context, opened state.Time) error {
	since := strconv.FormatInt(int64(opened.Add(-state.LongestBackoff)), 10)
	keys, err := q.store.Redis().ZRangeByScore(ctx, q.keys.failing(), &redis.ZRangeBy{Min: since, Max: "+inf", Count: store.MaxBatch / 2}).Result()
	if err != nil {
		return err
	}
	return q.begin().update(ctx, keys, func(_ int, e *entry) { e.Hurry(e.Now) })
}
