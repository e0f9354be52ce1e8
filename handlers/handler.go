// Package handlers defines what a worker calls to rebuild a key, and offers
// three ready ways to do it: a Go function ([JSON]), a query ([SQL]) and an
// HTTP request ([HTTP]).
//
// A handler may run more than once for one change, and a frozen worker may wake
// and finish a run that another has taken over. Settle stores nothing from such
// a run. A handler that writes elsewhere guards those writes with [Request.Fence].
package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/settle/settle/internal/base/wire"
)

// A Handler rebuilds one key. Its context ends at the aggregate's timeout, when
// the lease is lost, and when the worker's shutdown grace runs out.
//
// An error leaves the old value in place, and the key is retried after a delay
// that grows from 250ms to a minute, unless only a reader had asked for it.
// [ErrAbsent], [Permanent] and [RetryAfter] change that.
type Handler interface {
	Rebuild(ctx context.Context, req Request) (Result, error)
}

// A Request says what to rebuild, and why.
type Request struct {
	Aggregate    string
	Key          string
	Groups       map[string]string // what the key pattern's named groups matched
	Fence        int64             // higher than that of every earlier rebuild of the key
	Reason       string            // the last one given in the burst
	Events       int               // a lower bound on the invalidations folded; 0 if there was none
	Attempt      int               // 1, plus the failures since the last success
	TraceParents []string          // those of the burst's last few events
	MaxSize      int               // the most bytes that the value may have; 0 for no limit
}

// A Result is a key's new value.
type Result struct {
	Data        []byte
	ContentType string // application/octet-stream if empty
	// Changed makes this a new version even if the bytes are the stored ones,
	// for a handler whose real output lies elsewhere.
	Changed bool
	// Tags name what the handler read, if the aggregate has worker.Tags. An
	// invalidation of one reaches this key. They count with [ErrAbsent] too.
	Tags []string
}

// Func makes a [Handler] of a function.
type Func func(ctx context.Context, req Request) (Result, error)

// Rebuild calls f.
func (f Func) Rebuild(ctx context.Context, req Request) (Result, error) { return f(ctx, req) }

// JSON makes a [Handler] that stores what load returns as JSON.
func JSON[T any](load func(ctx context.Context, req Request) (T, error)) Handler {
	return TaggedJSON(func(ctx context.Context, req Request) (T, []string, error) {
		value, err := load(ctx, req)
		return value, nil, err
	})
}

// TaggedJSON is [JSON] for a function that also returns [Result.Tags].
func TaggedJSON[T any](load func(ctx context.Context, req Request) (value T, tags []string, err error)) Handler {
	return Func(func(ctx context.Context, req Request) (result Result, err error) {
		value, tags, err := load(ctx, req)
		if err == nil {
			result, err = asJSON(value)
		}
		result.Tags = tags
		return result, err
	})
}

func asJSON[T any](value T) (Result, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return Result{}, Permanent(err)
	}
	return Result{Data: data, ContentType: contentJSON}, nil
}

// ErrAbsent is what a handler returns when the key has no value. That is a
// result, not a failure: it is stored, announced and served as not found. It is
// client.ErrAbsent, so a handler that passes on another key's absence is absent too.
var ErrAbsent = wire.ErrAbsent

// ErrPermanent matches the errors made by [Permanent].
var ErrPermanent = errors.New("permanent failure")

// Permanent marks a failure that a retry cannot mend. The key is parked, with
// its old value, until its next invalidation.
func Permanent(err error) error {
	if err == nil {
		return ErrPermanent
	}
	return fmt.Errorf("%w: %w", ErrPermanent, err)
}

// A RetryAfterError is a failure made by [RetryAfter].
type RetryAfterError struct {
	Err   error
	Delay time.Duration
}

func (e *RetryAfterError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("the handler asked for a retry after %v", e.Delay)
	}
	return e.Err.Error()
}

func (e *RetryAfterError) Unwrap() error { return e.Err }

// RetryAfter marks a failure whose retry must wait at least delay, up to an hour.
// Around [ErrAbsent], it says that the key is absent for no longer than that.
func RetryAfter(err error, delay time.Duration) error { return &RetryAfterError{err, delay} }
