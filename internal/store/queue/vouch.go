package queue

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// Vouch stores doubts whose events the reading has found marked. With none, the aggregate's stream is its only path.
func (q *Queue) Vouch(ctx context.Context, r *store.Reading, doubts []state.Doubt) error {
	tx, stored := q.begin(), ""
	tx.clock = clock{told: r.Now}
	if len(doubts) > 0 {
		stored = store.JSON(state.Vouch{At: r.Now, Doubts: doubts})
	}
	return tx.run(ctx, nil, func() { tx.set(vouchField, stored) })
}

// Reprove asks for unproved values to be rebuilt, in the bulk lane. Each is then as of its new claim.
func (q *Queue) Reprove(ctx context.Context, proof *store.Proof, keys []string) error {
	if proof.IsLost {
		if _, err := q.Verify(ctx); err != nil {
			return err
		}
	}
	tx := q.begin()
	return tx.update(ctx, keys, func(_ int, e *entry) {
		if e.IsDueAgain(e.Now, proof.MaxLag) && !tx.definition.SideEffects {
			e.Ask()
		}
	})
}

// An Owed is a stale key.
type Owed struct {
	Key   string
	Since state.Time
}

// Owed returns up to most of the stale keys, the oldest first, and then those that may turn out to be.
func (q *Queue) Owed(ctx context.Context, most int) (stale, suspect []Owed, err error) {
	// The running rebuilds come first: one that ends meanwhile is then among the stale keys.
	if q.worker.Definition.Tags {
		if suspect, err = q.awaitingTags(ctx); err != nil {
			return nil, nil, err
		}
	}
	found, err := q.store.Redis().ZRangeWithScores(ctx, q.keys.stale(), 0, int64(most-1)).Result()
	for _, member := range found {
		key, _ := member.Member.(string)
		stale = append(stale, Owed{Key: key, Since: state.Time(member.Score)})
	}
	return stale, suspect, err
}

// awaitingTags returns the keys whose running rebuilds may report a tag that has come since they began.
func (q *Queue) awaitingTags(ctx context.Context) (suspect []Owed, err error) {
	tx := q.begin()
	var heard, leases *redis.StringSliceCmd
	_, err = q.store.Redis().Pipelined(ctx, func(pipe redis.Pipeliner) error {
		heard, leases = pipe.ZRange(ctx, q.keys.heard(), 0, 0), pipe.ZRange(ctx, q.keys.leases(), 0, -1)
		return nil
	})
	if err != nil || len(heard.Val()) == 0 {
		return nil, err
	}
	fields := []string{lastHeardField}
	for _, text := range leases.Val() {
		fields = append(fields, claimField(text))
	}
	err = tx.fetch(ctx, fields...)
	for _, text := range leases.Val() {
		if claim := state.ParseClaim(text); claim.Claimed.Before(state.ParsePosition(tx.known[lastHeardField])) {
			for _, key := range split(tx.known[claimField(text)]) {
				suspect = append(suspect, Owed{Key: key, Since: claim.Fence.Time()})
			}
		}
	}
	return suspect, err
}
