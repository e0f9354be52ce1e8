package queue

import (
	"context"
	"math/rand/v2"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// Keys returns a page of the keys that have a record and begin with prefix, in order.
// Unless after is nil, the page begins past that key.
func (q *Queue) Keys(ctx context.Context, prefix string, after *string, count int) ([]string, error) {
	return q.pageOf(ctx, q.store.Redis(), prefix, after, count)()
}

// CountKeys returns how many keys have a record.
func (q *Queue) CountKeys(ctx context.Context) (int, error) {
	count, err := q.store.Redis().ZCard(ctx, q.keys.index()).Result()
	return int(count), err
}

// SampleKeys divides the keys, of which there are total, into that many equal stretches,
// and picks one at random from each stretch in [from, to). So none is picked twice.
func (q *Queue) SampleKeys(ctx context.Context, total, stretches, from, to int) (keys []string, err error) {
	pipe, picks := q.store.Redis().Pipeline(), []*redis.StringSliceCmd{}
	for i := from; i < to; i++ {
		start, end := int64(i)*int64(total)/int64(stretches), int64(i+1)*int64(total)/int64(stretches)
		rank := start + rand.Int64N(max(end-start, 1))
		picks = append(picks, pipe.ZRange(ctx, q.keys.index(), rank, rank))
	}
	_, err = pipe.Exec(ctx)
	for _, pick := range picks {
		keys = append(keys, pick.Val()...)
	}
	return keys, err
}

// oneUnder selects one key that begins with prefix, after skipping some, from a set that is in order.
func oneUnder(prefix string, skipped int) *redis.ZRangeBy {
	return &redis.ZRangeBy{Min: "[" + prefix, Max: "(" + prefix + store.Separator, Offset: int64(skipped), Count: 1}
}

// KeysUnder returns the keys that have a record and begin with one of the prefixes, or reports that they are more than most.
func (q *Queue) KeysUnder(ctx context.Context, prefixes []string, most int) (keys []string, areAll bool, err error) {
	const prefixesAtOnce = 50
	for some := range slices.Chunk(prefixes, prefixesAtOnce) {
		// To skip keys costs Redis far less than to send them.
		pipe, beyond := q.store.Redis().Pipeline(), make([]*redis.StringSliceCmd, len(some))
		for i, prefix := range some {
			beyond[i] = pipe.ZRangeByLex(ctx, q.keys.index(), oneUnder(prefix, most))
		}
		if _, err := pipe.Exec(ctx); err != nil || slices.ContainsFunc(beyond, func(cmd *redis.StringSliceCmd) bool { return len(cmd.Val()) > 0 }) {
			return nil, false, err
		}

		pages := make([]func() ([]string, error), len(some))
		for i, prefix := range some {
			pages[i] = q.pageOf(ctx, pipe, prefix, nil, most+1)
		}
		_, err := pipe.Exec(ctx)
		for _, page := range pages {
			found, _ := page()
			keys = append(keys, found...)
		}
		if err != nil || len(keys) > most {
			return nil, false, err
		}
	}
	return keys, true, nil
}

// LeadsToSideEffects reports whether the handler, or that of any aggregate which its changes reach, is run for
// what it does. An invalidation of all then cannot stand for those of keys that have no value.
func (q *Queue) LeadsToSideEffects(ctx context.Context) (bool, error) {
	reached := []string{q.Aggregate}
	for i := 0; i < len(reached); i++ {
		tx := Of(q.store, reached[i]).begin()
		if err := tx.look(ctx); err != nil {
			return false, err
		}
		if tx.definition.SideEffects {
			return true, nil
		}
		for _, dependent := range tx.definition.Wiring.Dependents {
			if !slices.Contains(reached, dependent) {
				reached = append(reached, dependent)
			}
		}
	}
	return false, nil
}
