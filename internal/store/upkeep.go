package store

import (
	"context"
	"time"
)

var (
	sweepScript = step("sweep")
	walkScript  = step("walk")
	adoptScript = script("include/aggregate", "adopt")
)

// Swept is what a Sweep left to do.
type Swept struct {
	More     bool          // sweep again at once
	Next     time.Duration // until a key is due
	Expiry   time.Duration // until a value expires
	Pending  bool          // some consumer holds events
	Stranded ID            // the oldest that it has held too long, if any
	Walks    bool
	Outgoing bool
	Revision string // of the stored values
}

// Sweep trims the stream, and drops expired keys and idle consumers, among them
// the one that is leaving, if that is not empty.
func (q *Queue) Sweep(ctx context.Context, leaving string) (Swept, error) {
	r := replyOf(q.run(ctx, sweepScript, append(q.args(2), leaving, ReclaimAfter.Milliseconds())))
	swept := Swept{More: r.bool(), Next: r.delay(), Expiry: r.delay(), Pending: r.bool(), Walks: r.bool(), Outgoing: r.bool(), Revision: r.string()}
	swept.Stranded, _ = ParseID(r.string())
	return swept, r.err
}

// Walk marks one page of keys for a prefix or all. It reports whether more are
// left, and the time until the soonest key that it scheduled.
func (q *Queue) Walk(ctx context.Context) (more bool, next time.Duration, err error) {
	r := replyOf(q.run(ctx, walkScript, q.args(0)))
	more, next = r.bool(), r.delay()
	return more, next, r.err
}

// Adopt invalidates every key for the worker's revision, unless the stored
// values' revision is no longer the one seen.
func (q *Queue) Adopt(ctx context.Context, seen string) (invalidated bool, err error) {
	return q.run(ctx, adoptScript, append(q.args(1), seen)).Bool()
}
