package queue

import (
	"bytes"
	"cmp"
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/values"
)

// An Ending is how a rebuild has ended: with a result, with a fault, or with neither, which hands the key back.
type Ending struct {
	*Rebuild
	Result *Result
	Fault  *state.Fault
	Rest   time.Duration // of a key that is handed back

	// Of a key that was claimed before its time:
	isEarly, waitsForRoom bool
	notBefore             state.Time
}

// A Result is what a handler has given.
type Result struct {
	Data        []byte
	ContentType string
	Absent      bool
	InDoubt     bool // the absence is, so it is checked again if it replaces a value
	Changed     bool // whatever the digest says
	Took, TTL   time.Duration
	Tags        []string             // in order
	Dependents  []delivery.Dependent // sent on if the result has changed

	digest string
}

// Seal does the costly part of a commit, so that rebuilds can do it side by side. It copies the data, which are the handler's.
func (r *Result) Seal() {
	r.Data, r.digest = bytes.Clone(r.Data), values.Digest(r.Absent, r.ContentType, r.Data)
}

// Size returns about how many bytes the result takes on the wire, with its tags weighted by what they cost Redis.
func (r *Result) Size() int {
	const overhead, tagWeight = 300, 16
	size := overhead + len(r.Data)
	for _, tag := range r.Tags {
		size += tagWeight * (len(tag) + 1)
	}
	return size
}

// An Outcome is what became of an Ending that has a result.
type Outcome struct {
	Kind      string        // one of those below
	Staleness time.Duration // from the oldest event to the commit; 0 with no event
}

// The kinds of Outcome.
const (
	Stored    = "stored"
	Unchanged = "unchanged"
	Fenced    = "fenced"   // the key is no longer the worker's
	Released  = "released" // Redis has no room for it
)

// Send records how rebuilds have ended, and then claims more if the Claim has calls. That
// takes one round trip, unless events have come for the keys. After an error, send all of it again.
func (q *Queue) Send(ctx context.Context, endings []Ending, c Claim) (outcomes []Outcome, claimed Claimed, err error) {
	var take func() (Claimed, error)
	sendTake := func(pipe redis.Pipeliner) { take = q.queueTake(ctx, pipe, c) }

	tx := q.begin()
	hasFault := slices.ContainsFunc(endings, func(e Ending) bool { return e.Fault != nil })
	concernsBreaker := len(endings) > 0 && (hasFault || q.worker.hasBreaker.Load())
	if concernsBreaker {
		if err := tx.look(ctx, breakerField, probeField); err != nil {
			return nil, claimed, err
		}
	} else if c.Calls > 0 {
		tx.along = sendTake
	}
	if outcomes, err = tx.endRebuilds(ctx, endings, func() {}); err != nil {
		return nil, claimed, err
	}
	if concernsBreaker {
		if err := tx.updateBreaker(ctx, endings, outcomes); err != nil {
			return nil, claimed, err
		}
	}

	if c.Calls > 0 {
		if take == nil {
			pipe := q.store.Redis().Pipeline()
			sendTake(pipe)
			_, _ = pipe.Exec(ctx)
		}
		if claimed, err = take(); err != nil {
			return nil, Claimed{}, err
		}
	}
	closeRebuilds(endings)
	return outcomes, claimed, nil
}

// endRebuilds expects each record to be as it was claimed, so it needs no look.
func (tx *transaction) endRebuilds(ctx context.Context, endings []Ending, last step) ([]Outcome, error) {
	var (
		outcomes, steps = make([]Outcome, len(endings)), make([]step, len(endings))
		grants, calls   = map[*grant]int{}, map[*call]int{}
		hasLooked       = tx.clock.told != 0
	)
	fits, err := tx.whichFit(ctx, endings)
	if err != nil {
		return nil, err
	}
	for i, ending := range endings {
		if !hasLooked && ending.call.clock.sent.After(tx.clock.sent) {
			tx.clock = ending.call.clock
		}
		tx.known[ending.Key] = ending.record
		grants[ending.call.grant]++
		calls[ending.call]++
		const costlyToResend = 16 << 10
		mustReserve := ending.Result != nil && ending.Result.Size() >= costlyToResend
		steps[i] = func() {
			if mustReserve {
				tx.reserve(ending.Key, ending.call.ends)
			}
			mustReserve = true // if this runs again
			outcomes[i] = tx.endRebuild(ending, fits == nil || fits[i])
		}
	}
	return outcomes, tx.run(ctx, steps, func() {
		for c, ended := range calls {
			if ended == c.left && c.number >= 0 {
				tx.freeCalls(c.Fence, c.number, c.number+1)
			}
		}
		for g, ended := range grants {
			if ended == g.open && !g.isOver {
				tx.dropLease(g.text)
				tx.freeCalls(g.Fence, 0, g.size) // a resent claim may have made fewer than it was granted
			}
		}
		last()
	})
}

// closeRebuilds takes endings that will not be sent again.
func closeRebuilds(endings []Ending) {
	for _, ending := range endings {
		ending.call.left--
		ending.call.open--
	}
}

// whichFit says, if Redis has no room, which results are no larger than the value that they replace.
func (tx *transaction) whichFit(ctx context.Context, endings []Ending) (fits []bool, err error) {
	if len(endings) == 0 || !tx.hasNoRoom(ctx) {
		return nil, nil
	}
	pipe, lastBytes := tx.store.Redis().Pipeline(), make([]*redis.StringCmd, len(endings))
	for i, ending := range endings {
		var length int64
		if ending.Result != nil {
			length = int64(len(ending.Result.Data))
		}
		lastBytes[i] = pipe.GetRange(ctx, tx.keys.Value(ending.Key), length, length)
	}
	_, err = pipe.Exec(ctx)
	for _, lastByte := range lastBytes {
		fits = append(fits, lastByte.Val() != "")
	}
	return fits, err
}

func (tx *transaction) endRebuild(ending Ending, fits bool) (outcome Outcome) {
	e, g := tx.load(ending.Key), ending.call.grant
	e.isOurs, tx.mustApply = true, true // the record was not looked up
	switch {
	case e.Value.Fence == g.Fence && e.Value.Version == g.Fence: // it is a resent commit
		return Outcome{Kind: Stored}
	case e.Value.Fence == g.Fence:
		return Outcome{Kind: Unchanged}
	case e.Run.Claim != g.Claim || g.hasEnded(tx.now):
		return Outcome{Kind: Fenced}
	}
	tx.expires = state.Earliest(tx.expires, g.ends)

	switch {
	case ending.isEarly:
		e.PutBack()
		e.notBefore = ending.notBefore
		if e.IsUnwanted() {
			tx.forget(&e)
		} else if ending.waitsForRoom {
			tx.waitForRoom(&e)
		}
	case ending.Fault != nil:
		tx.fail(&e, *ending.Fault)
		if isNew := e.Failure.Count == 1; isNew && !ending.Fault.Permanent { // which the source has answered
			outcome.Kind = newlyFailed
		}
	case ending.Result == nil:
		e.HandBack()
		e.notBefore = tx.now.Add(state.ToMillis(ending.Rest))
	case !fits:
		e.HandBack()
		e.Grows, outcome.Kind = true, Released
		tx.waitForRoom(&e)
	default:
		return tx.commit(&e, ending)
	}
	tx.save(&e)
	return outcome
}

// newlyFailed is the kind of Outcome that a breaker counts.
const newlyFailed = "newly failed"

func (tx *transaction) waitForRoom(e *entry) {
	const lookAgain = 2000
	e.notBefore = tx.now.Add(lookAgain)
	tx.set(noRoomField, strconv.FormatInt(int64(tx.now), 10))
}

// lacksRoom reports whether rebuilds have lately had to wait for room in Redis.
func (tx *transaction) lacksRoom() bool {
	const reportedFor = 5000
	return tx.clock.told.Sub(state.Time(tx.number(noRoomField))) < reportedFor
}

func (tx *transaction) fail(e *entry, fault state.Fault) {
	const longestDelay, unretriedKept, unretriedFor = 3_600_000, 32, 3_600_000
	fault.Error = cmp.Or(text.Cut(fault.Error, store.MaxErrorLen), "an error with no message")
	fault.Delay, fault.Jitter = min(fault.Delay, longestDelay), rand.Float64()
	e.Fail(fault)
	if tx.nextProbe() != 0 && !fault.Permanent { // the breaker sets the pace now, and needs keys to probe with
		e.Hurry(tx.now.Add(state.ProbeEvery))
	}
	// Such a key's record lapses within a second or so, long before an operator looks. A bad key is the reader's own slip.
	if !e.WillBeRetried() && !fault.Invalid {
		tx.do("xadd", tx.keys.unretried(), "maxlen", unretriedKept, "*", "key", e.name, "error", fault.Error)
		tx.do("pexpire", tx.keys.unretried(), int64(min(cmp.Or(e.Policy.TTL, unretriedFor), unretriedFor))) // it names keys, so it lapses with them
	}
}
