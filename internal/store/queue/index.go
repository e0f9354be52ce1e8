package queue

import (
	"context"
	"math/rand/v2"

	"github.com/redis/go-redis/v9"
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
