package handlers

import (
	"context"
	"database/sql"
)

// MaxBatchSize is the most keys that a [Batch] may take at once.
const MaxBatchSize = 1000

// A Batch is a [Handler] that rebuilds many keys in one call to their source. A worker
// gives it the keys that are due, and never waits for more. A call takes one slot,
// and counts once against worker.Concurrency. Leases and commits stay with each key.
type Batch struct {
	// Size is the most keys in one call.
	Size int
	// Run answers requests by their key. If it fails as a whole, the worker splits the
	// batch until a bad key fails alone. A key that it leaves out is asked for again,
	// alone, and is absent if it is left out then.
	Run func(ctx context.Context, reqs []Request) (map[string]Answer, error)
	// Group, if set, keeps apart the keys for which it returns different texts.
	Group func(Request) string

	db *sql.DB
}

// An Answer is what [Handler.Rebuild] would have returned for one key of a [Batch].
type Answer struct {
	Result Result
	Err    error
}

// AsBatch returns a new Batch that does what h does: a copy if h is one, and else a batch of one key.
// To wrap any handler and keep its batching and its database, replace that Batch's Run.
func AsBatch(h Handler) *Batch {
	if batch, isBatch := h.(*Batch); isBatch && batch != nil {
		return new(*batch)
	}
	single := &Batch{Size: 1, Run: func(ctx context.Context, reqs []Request) (map[string]Answer, error) {
		result, err := h.Rebuild(ctx, reqs[0])
		return map[string]Answer{reqs[0].Key: {result, err}}, nil
	}}
	if query, hasDatabase := h.(interface{ Database() *sql.DB }); hasDatabase {
		single.db = query.Database()
	}
	return single
}

// Rebuild runs a batch of one key.
func (b *Batch) Rebuild(ctx context.Context, req Request) (Result, error) {
	answers, err := b.Run(ctx, []Request{req})
	if err != nil {
		return Result{}, err
	}
	if answer, found := answers[req.Key]; found {
		return answer.Result, answer.Err
	}
	return Result{}, ErrAbsent
}

// Database returns the pool of a Batch that [SQL] has made, or else nil.
func (b *Batch) Database() *sql.DB { return b.db }

// BatchJSON makes a [Batch] of up to size keys, which stores as JSON what load returns
// for each. A key that is not in the map is absent.
func BatchJSON[T any](size int, load func(ctx context.Context, reqs []Request) (map[string]T, error)) *Batch {
	return &Batch{Size: size, Run: func(ctx context.Context, reqs []Request) (map[string]Answer, error) {
		values, err := load(ctx, reqs)
		if err != nil {
			return nil, err
		}
		return answerEach(reqs, func(key string) (Result, error) {
			if value, found := values[key]; found {
				return asJSON(value)
			}
			return Result{}, ErrAbsent
		}), nil
	}}
}

func answerEach(reqs []Request, answer func(key string) (Result, error)) map[string]Answer {
	answers := make(map[string]Answer, len(reqs))
	for _, req := range reqs {
		result, err := answer(req.Key)
		answers[req.Key] = Answer{result, err}
	}
	return answers
}

func keysOf(reqs []Request) []string {
	keys := make([]string, len(reqs))
	for i, req := range reqs {
		keys[i] = req.Key
	}
	return keys
}
