package store

import (
	"context"
	"time"

	"github.com/settle/settle/internal/store/script"
)

var (
	sweepStep = newStep[sweepArgs, sweepResults]("sweep")
	walkStep  = newStep[script.None, walkResults]("walk")
	adoptStep = newStep[adoptArgs, adoptResults]("adopt")
)

type (
	sweepArgs struct {
		Leaving        string `lua:"leaving,optional"`
		ReclaimAfter   Millis `lua:"reclaim_after"`
		LongestRebuild Millis `lua:"longest_rebuild"`
	}
	sweepResults struct {
		Swept
		Next     *delay `lua:"next"`
		Expiry   *delay `lua:"expiry"`
		Stranded string `lua:"stranded"`
	}
	walkResults struct {
		Next     *delay   `lua:"next"`
		More     bool     `lua:"more"`
		Outgoing []string `lua:"outgoing"`
	}
	adoptArgs struct {
		Seen string `lua:"seen"`
	}
	adoptResults struct {
		Invalidated bool `lua:"invalidated"`
	}
)

// Swept is what a Sweep left to do.
type Swept struct {
	More         bool          `lua:"more"` // sweep again at once
	Next         time.Duration // until a key is due
	Expiry       time.Duration // until a value expires
	Pending      bool          `lua:"pending"` // some consumer holds events
	Stranded     ID            // the oldest that it has held too long, if any
	Walks        bool          `lua:"walks"`
	Outgoing     bool          `lua:"outgoing"`
	Held         bool          `lua:"held"` // a dependent has refused invalidations
	MixedWirings bool          `lua:"mixed_wirings"`
	Revision     string        `lua:"revision"` // of the stored values
}

// Sweep trims the stream, and drops expired keys and idle consumers, among them
// the one that is leaving, if that is not empty.
func (q *Queue) Sweep(ctx context.Context, leaving string) (Swept, error) {
	results, err := sweepStep.run(ctx, q, sweepArgs{Leaving: leaving, ReclaimAfter: ToMillis(ReclaimAfter), LongestRebuild: ToMillis(q.Timeout + time.Minute)})
	swept := results.Swept
	swept.Next, swept.Expiry = results.Next.duration(), results.Expiry.duration()
	swept.Stranded, _ = ParseID(results.Stranded)
	return swept, err
}

// Walked is what a Walk did.
type Walked struct {
	More     bool          // walk again at once
	Next     time.Duration // until the soonest key that it scheduled
	Outgoing []string      // entries to forward
}

// Walk marks about a page of keys for prefixes, tags and all.
func (q *Queue) Walk(ctx context.Context) (Walked, error) {
	results, err := walkStep.run(ctx, q, script.None{})
	return Walked{More: results.More, Next: results.Next.duration(), Outgoing: results.Outgoing}, err
}

// Adopt invalidates every key for the worker's revision, unless the stored
// values' revision is no longer the one seen.
func (q *Queue) Adopt(ctx context.Context, seen string) (invalidated bool, err error) {
	results, err := adoptStep.run(ctx, q, adoptArgs{Seen: seen})
	return results.Invalidated, err
}
