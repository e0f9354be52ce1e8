package queue

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// A KeyState is what Redis knows of one key. It does not know whether a worker
// is alive, nor of events still in the backlog.
type KeyState struct {
	Key string
	// State is "fresh", "missing" (no value, and none on the way), "debouncing",
	// "cooldown", "capped" (due, and waiting for a slot), "running", "retrying",
	// "parked", "dormant" or "paused".
	State     string
	Lane      string     // that it waits in: "awaited", "events", "events:TENANT", "retries" or "bulk"
	Until     state.Time // of the wait, or of the lease
	Refresh   state.Time // when an idle key's is due, or was
	Now       state.Time
	OwedSince state.Time // the oldest uncovered event; none if the key is not stale
	Events    int
	Reason    string
	Failures  int
	Error     string
	Failed    state.Time
	Owner     string      // the lease's token: the worker's ID, a colon and a number
	Version   int64       // 0 with no value
	Fence     state.Fence // of the stored value's rebuild
	Built     state.Time
	Expires   state.Time
	Tags      []string // of the stored value
}

// waits has what users call the states in which a key waits for a rebuild.
var waits = map[state.State]string{state.Debouncing: "debouncing", state.CoolingDown: "cooldown", state.BackingOff: "retrying", state.Runnable: "capped"}

// Inspect returns the state of up to store.MaxBatch keys.
func (q *Queue) Inspect(ctx context.Context, keys ...string) ([]KeyState, error) {
	tx, fields := q.begin(), []string{pausedField, store.VoidField}
	for _, key := range keys {
		fields = append(fields, key, tagsField(key))
	}
	if err := tx.look(ctx, fields...); errors.Is(err, ErrUnprepared) {
		tx.definition = new(store.Definition)
	} else if err != nil {
		return nil, err
	}
	tx.now = tx.clock.told
	states, pipe, leaseEnds := make([]KeyState, len(keys)), q.store.Redis().Pipeline(), map[int]*redis.FloatCmd{}
	for i, key := range keys {
		e := tx.load(key)
		if void := state.ParsePosition(tx.known[store.VoidField]); e.Value.Exists() && !e.Value.IsOutdated { // its walk may be yet to come
			e.Hear(state.News{Low: void, High: void, Bulk: true})
		}
		e.Settle(0)
		states[i] = tx.describe(&e)
		if e.Run.Exists() {
			leaseEnds[i] = pipe.ZScore(ctx, q.keys.leases(), e.Run.String())
		}
	}
	_, err := pipe.Exec(ctx)
	for i, ends := range leaseEnds {
		states[i].Until = state.Time(ends.Val())
	}
	return states, store.UnlessNil(err)
}

func (tx *transaction) describe(e *entry) KeyState {
	s := KeyState{
		Key: e.name, Now: e.Now, OwedSince: e.OwedSince(), Events: e.Pending.Events + e.Run.Burst.Events, Reason: cmp.Or(e.Pending.Reason, e.Run.Burst.Reason),
		Failures: e.Failure.Count, Error: e.Failure.Error, Failed: failedAt(&e.Record), Owner: e.Run.Token,
		Version: int64(e.Value.Version), Fence: e.Value.Fence, Built: e.Value.Built, Expires: e.Value.Expires, Tags: split(tx.known[tagsField(e.name)]),
	}
	switch current, starts := e.State(); {
	case current == state.Running, current == state.Parked, current == state.Dormant:
		s.State = string(current)
	case e.IsBusy():
		s.State, s.Lane = waits[current], strings.TrimPrefix(tx.keys.lane(e.Place.Lane, e.Place.Tenant), tx.keys.lane("", ""))
		if tx.known[pausedField] != "" {
			s.State = "paused"
		} else if current != state.Runnable {
			s.Until = starts
		}
	case current == state.BackingOff:
		s.State, s.Until, s.Refresh = waits[current], e.Failure.Retry, starts
	case e.Value.Exists():
		s.State, s.Refresh = "fresh", starts
	default:
		s.State = "missing"
	}
	return s
}

// Failing returns the failing keys that failed last, up to limit and store.MaxBatch.
func (q *Queue) Failing(ctx context.Context, limit int) ([]KeyState, error) {
	keys, err := q.store.Redis().ZRevRange(ctx, q.keys.failing(), 0, int64(min(max(limit, 1), store.MaxBatch)-1)).Result()
	if err != nil {
		return nil, err
	}
	return q.Inspect(ctx, keys...)
}
