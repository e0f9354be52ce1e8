package store

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store/script"
)

var (
	pauseScript = newScript[pauseArgs, script.None]("pause")
	purgeScript = newScript[keyList, purgeResults]("purge")
)

type (
	pauseArgs struct {
		Paused bool `lua:"paused"`
	}
	purgeResults struct {
		Existed int `lua:"existed"`
	}
)

// Pause stops or resumes the start of an aggregate's rebuilds, fleet-wide.
func (s *Store) Pause(ctx context.Context, aggregate string, paused bool) error {
	_, err := pauseScript.With(s.keys(aggregate).script(), pauseArgs{Paused: paused}).Run(ctx, s.rdb)
	return err
}

// Purge deletes up to MaxBatch keys, with their values and pending work, and
// ends their running rebuilds' right to commit. It returns how many existed.
func (s *Store) Purge(ctx context.Context, aggregate string, keys ...string) (int, error) {
	results, err := purgeScript.With(s.keys(aggregate).script(), keyList{keys}).Run(ctx, s.rdb)
	return results.Existed, err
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
	if err != nil {
		return err
	}
	return s.rdb.Unlink(ctx, k.unretried()).Err()
}

// Retire deletes what PurgeAll leaves of an aggregate that no worker handles any
// more: its streams, its counts and its place in the catalogue.
func (s *Store) Retire(ctx context.Context, aggregate string) error {
	k := s.keys(aggregate)
	all := append(k.walks(), k.script()[0], k.events(), k.rebuilt(), k.rejected(), k.outgoing(), k.wirings(), k.held(), k.audits(), k.batches(), k.warmed(), k.spellings())
	// The first release leaves keys in lanes, and no worker is left to sweep them.
	tenantsLanes := s.rdb.ZRange(ctx, k.tenants(), 0, -1).Val()
	all = slices.Concat(all, k.heardTags(), k.lanes(), tenantsLanes, []string{k.tenants()})
	for dependent := range s.rdb.HGetAll(ctx, k.held()).Val() {
		all = append(all, k.heldFor(dependent))
	}
	if err := s.rdb.Unlink(ctx, all...).Err(); err != nil {
		return err
	}
	_, err := s.DropLeads(ctx, func(lead Lead) bool { return lead.Kind == SourceLead && lead.Name == aggregate })
	return errors.Join(err, s.Untag(ctx, aggregate), s.rdb.HDel(ctx, s.fleet().catalog(), aggregate).Err())
}
