package store

import (
	"context"

	"github.com/redis/go-redis/v9"
)

var (
	pauseScript = script("include/aggregate", "pause")
	purgeScript = step("purge")
)

// Pause stops or resumes the start of an aggregate's rebuilds, fleet-wide.
func (s *Store) Pause(ctx context.Context, aggregate string, paused bool) error {
	return s.run(ctx, pauseScript, aggregate, paused).Err()
}

// Purge deletes up to MaxBatch keys, with their values and pending work, and
// ends their running rebuilds' right to commit. It returns how many existed.
func (s *Store) Purge(ctx context.Context, aggregate string, keys ...string) (int, error) {
	return s.run(ctx, purgeScript, aggregate, appendStrings(nil, keys)...).Int()
}

// PurgeAll purges every key that an aggregate has when it is called, a page at a
// time, and tells progress how many so far.
func (s *Store) PurgeAll(ctx context.Context, aggregate string, progress func(purged int)) error {
	const page = 250
	k, purged := s.keys(aggregate), 0
	purge := func(found *redis.StringSliceCmd) (keys []string, err error) {
		if keys, err = found.Result(); err != nil || len(keys) == 0 {
			return nil, err
		}
		n, err := s.Purge(ctx, aggregate, keys...)
		purged += n
		progress(purged)
		return keys, err
	}

	// Keys that were never built are only in the due set. The count keeps live
	// traffic from making this endless.
	left, err := s.rdb.ZCard(ctx, k.due()).Result()
	for ; left > 0 && err == nil; left -= page {
		_, err = purge(s.rdb.ZRange(ctx, k.due(), 0, page-1))
	}
	for from := "-"; err == nil; {
		var keys []string
		if keys, err = purge(s.rdb.ZRangeByLex(ctx, k.index(), &redis.ZRangeBy{Min: from, Max: "+", Count: page})); len(keys) < page {
			break
		}
		from = "(" + keys[page-1]
	}
	return err
}

// Retire deletes what PurgeAll leaves of an aggregate that no worker handles any
// more: its streams, its counts and its place in the catalogue.
func (s *Store) Retire(ctx context.Context, aggregate string) error {
	k := s.keys(aggregate)
	if err := s.rdb.Unlink(ctx, append(k.walks(), k.script()[0], k.events(), k.rebuilt(), k.rejected(), k.outgoing())...).Err(); err != nil {
		return err
	}
	return s.rdb.HDel(ctx, s.fleet().catalog(), aggregate).Err()
}
