package queue

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/script"
)

// asOperator begins a transaction that works on a full Redis, which it may be meant to mend.
func (q *Queue) asOperator() *transaction {
	tx := q.begin()
	tx.drains = true
	return tx
}

// Pause stops or resumes the start of rebuilds, fleet-wide. Events are still marked.
func (q *Queue) Pause(ctx context.Context, isPaused bool) error {
	tx := q.asOperator()
	switch err := tx.look(ctx); {
	case errors.Is(err, ErrUnprepared) && isPaused: // its first worker finds it so
		return q.store.Redis().HSet(ctx, q.keys.State(), pausedField, script.Flag(true)).Err()
	case errors.Is(err, ErrUnprepared):
		return q.store.Redis().HDel(ctx, q.keys.State(), pausedField).Err()
	case err != nil:
		return err
	}
	return tx.run(ctx, nil, func() {
		tx.set(pausedField, script.Flag(isPaused))
		if !isPaused {
			tx.soonest = tx.now
		}
	})
}

// Purge deletes up to store.MaxBatch keys, with their values and pending work, and
// ends their running rebuilds' right to commit. It returns how many existed.
func (q *Queue) Purge(ctx context.Context, keys ...string) (int, error) {
	tx, existed := q.asOperator(), map[string]bool{}
	err := tx.update(ctx, keys, func(_ int, e *entry) {
		if !e.IsZero() {
			existed[e.name] = true
		}
		tx.forget(e)
		e.isPurged = true
	})
	if errors.Is(err, ErrUnprepared) {
		return 0, nil
	}
	return len(existed), err
}

// PurgeAll purges every key that the aggregate has when it is called, a page at a
// time, and tells progress how many so far.
func (q *Queue) PurgeAll(ctx context.Context, progress func(purged int)) error {
	var after *string
	for purged := 0; ; {
		keys, err := q.Keys(ctx, "", after, mostOwners)
		if err != nil {
			return err
		}
		if len(keys) == 0 {
			return q.store.Redis().Unlink(ctx, q.keys.unretried()).Err()
		}
		existed, err := q.Purge(ctx, keys...)
		if err != nil {
			return err
		}
		after, purged = &keys[len(keys)-1], purged+existed
		progress(purged)
	}
}

// Retire deletes what PurgeAll leaves of an aggregate that no worker handles any more, and the keys of also.
func (q *Queue) Retire(ctx context.Context, also ...string) error {
	k, rdb := q.keys, q.store.Redis()
	all := slices.Concat(also, k.turns(), []string{
		k.State(), k.Events(), k.Rebuilt(), k.Rejected(), k.Dependents(), k.Held(), k.audits(), k.leases(), k.calls(), k.walking(), k.Walks(), k.heard(), k.forms(),
		k.waste(time.Now()), k.waste(time.Now().Add(-time.Hour)), k.Named("warmed"),
	})
	for dependent := range rdb.HGetAll(ctx, k.Held()).Val() {
		all = append(all, k.HeldFor(dependent))
	}
	if err := rdb.Unlink(ctx, all...).Err(); err != nil {
		return err
	}
	return fleet.Forget(ctx, q.store, q.Aggregate)
}
