package store

import (
	"context"
	"encoding/json"
)

var inspectScript = step("inspect")

// A KeyState is what Redis knows of one key. It does not know whether a worker
// is alive, nor of events still in the backlog.
type KeyState struct {
	Key string `json:"-"`
	// State is "fresh", "missing" (no value, and none on the way), "debouncing",
	// "cooldown", "capped" (due, and waiting for a slot), "running", "retrying",
	// "parked" or "paused".
	State     string `json:"state"`
	Until     Stamp  `json:"ends"` // of the wait, or of the lease
	Now       Stamp  `json:"now"`
	OwedSince Stamp  `json:"owed_since"` // the oldest uncovered event; 0 if the key is not stale
	Events    int    `json:"events"`
	Reason    string `json:"reason"`
	Failures  int    `json:"failures"`
	Error     string `json:"error"`
	Failed    Stamp  `json:"failed"`
	Owner     string `json:"owner"`          // the lease's token: the worker's ID, a colon and a number
	Version   int64  `json:"version,string"` // 0 with no value
	Built     Stamp  `json:"built"`
	Expires   Stamp  `json:"expires"`
}

// Inspect returns the state of up to MaxBatch keys.
func (s *Store) Inspect(ctx context.Context, aggregate string, keys ...string) ([]KeyState, error) {
	texts, err := s.run(ctx, inspectScript, aggregate, appendStrings(nil, keys)...).StringSlice()
	states := make([]KeyState, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		states[i].Key = keys[i]
		err = json.Unmarshal([]byte(texts[i]), &states[i])
	}
	return states, err
}

// Failing returns the failing keys that failed last, up to limit and MaxBatch.
func (s *Store) Failing(ctx context.Context, aggregate string, limit int) ([]KeyState, error) {
	keys, err := s.rdb.ZRevRange(ctx, s.keys(aggregate).failing(), 0, int64(min(max(limit, 1), MaxBatch)-1)).Result()
	if err != nil {
		return nil, err
	}
	return s.Inspect(ctx, aggregate, keys...)
}
