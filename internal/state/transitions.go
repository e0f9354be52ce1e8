package state

import (
	"cmp"
	"strconv"
)

// This file is every way in which an event or a rebuild moves a key:
//
//	            Hear                quiet, or MaxWait              Start
//	IDLE ────────────► DEBOUNCING ─────────────────────► RUNNABLE ───────► RUNNING ─► Succeed ─► IDLE, or DEBOUNCING
//	  │                    ▲  ╰──► COOLING DOWN ─────────► ▲ ▲ ▲            │ │ │                if events came meanwhile
//	  ╰────────────────────┼── a miss, or a refresh ───────╯ │ ╰────────────╯ │ │
//	                       │                                 │    HandBack    │ │
//	                       │                           BACKING OFF ◄── Fail ──╯ │
//	                       ╰── Hear ── PARKED ◄── Fail for good, or too often ──╯
//
// The other arrows are the passing of time (schedule.go), and readers (readers.go, dormant.go).

// A Key is a record at one moment, under its aggregate's policy. Call [Key.Settle] after its transitions.
type Key struct {
	Record
	Policy *Policy
	Now    Time
}

// News are events for one key, or for a walk, folded into one.
type News struct {
	Low, High Position // of the first and the last
	Events    int
	Now       bool // one of them said so
	InOrder   bool // they come straight from the stream, after all earlier ones of this key
	Bulk      bool
	Tenant    string
	Reason    string
	Traces    string
}

// Hear notes events. It reports false if the key has no value and is left without one:
// no rebuild will then tell its dependents.
func (k *Key) Hear(news News) (isTaken bool) {
	if k.Audit.Until != 0 {
		k.Audit.Events++
	}
	switch {
	case k.Policy.Lazy && !k.Value.Exists() && !k.IsBusy():
		return false
	case !k.Value.Covers.Before(news.High):
		// The stored value reflects them.
	case k.Failure.Parked && !k.Failure.Tried.Before(news.High):
		// The rebuild that failed for good had seen them.
	case k.Run.Exists() && !k.Run.Claimed.Before(news.High):
		k.joinRun(news)
	case k.Run.Exists() && !k.Run.Claimed.Before(news.Low):
		k.joinPending(news)
		k.joinRun(news) // for the first of them, which one who waits must find owed until the commit
	default:
		k.joinPending(news)
	}
	return true
}

// joinRun takes events that were in the stream when the rebuild was claimed. It has seen their
// changes, so they need no follow-up; but now it must be retried if it fails.
func (k *Key) joinRun(news News) {
	first, last, _ := k.newPart(news, k.Value.Covers, k.Value.Fence.Time())
	k.Run.Burst.First = Earliest(k.Run.Burst.First, first)
	k.Run.Burst.Tenant = cmp.Or(news.Tenant, k.Run.Burst.Tenant)
	k.LastEvent = max(k.LastEvent, last)
}

// joinPending starts a burst, or adds to the one that waits. During a rebuild that is its follow-up.
func (k *Key) joinPending(news News) {
	taken, takenAt := k.Value.Covers, k.Value.Fence.Time()
	if k.Run.Exists() {
		taken, takenAt = k.Run.Claimed, k.Run.Fence.Time()
	}
	first, last, events := k.newPart(news, taken, takenAt)

	burst := &k.Pending
	if !burst.Exists() {
		burst.Bulk = true // until an event names the key
		if endsQuietSpell := first >= k.debounceEnds(); k.Policy.Leading && endsQuietSpell {
			burst.Urgency = Undebounced
		}
	}
	// A key that readers wait for was due before these came. Only the time that marking takes has kept it from starting.
	isLater := burst.Exists() && first > k.LastEvent
	if _, starts := k.State(); k.Readers.Waiting != 0 && isLater && starts != 0 && starts <= first {
		burst.Urgency = max(burst.Urgency, Undebounced)
	}
	// The same event, heard again, must not cut the delay after the rebuild that it caused.
	if isUntried := k.Failure.Tried.Before(news.High); news.Now && isUntried {
		burst.Urgency, k.Failure.Retry = Now, 0
	}
	if news.InOrder {
		if !burst.Counted.Before(news.Low) { // a mark that was cut short has counted some
			events = 0
		}
		burst.Counted = Later(burst.Counted, news.High)
	}
	if news.Reason != "" && (burst.Reason == "" || last >= k.LastEvent) {
		burst.Reason = news.Reason
	}
	burst.First, burst.Events = Earliest(burst.First, first), burst.Events+events
	burst.Bulk, burst.Tenant = burst.Bulk && news.Bulk, cmp.Or(news.Tenant, burst.Tenant)
	burst.Traces = JoinTraces(burst.Traces, news.Traces)
	k.LastEvent, k.Failure.Parked = max(k.LastEvent, last), false
}

// newPart returns when those of the events began and ended that an earlier rebuild has not taken, and how many they are.
func (k *Key) newPart(news News, taken Position, takenAt Time) (first, last Time, events int) {
	first, last = news.Low.ID.Time(k.Now), news.High.ID.Time(k.Now)
	if straddlesRebuild := !taken.Before(news.Low); straddlesRebuild {
		return min(max(first, takenAt), last), last, min(news.Events, 1) // only the last is sure to be new
	}
	return min(first, last), last, news.Events
}

// Start makes the key running. The rebuild takes the pending burst with it, so that an event
// that comes meanwhile starts a new one.
func (r *Record) Start(claim Claim) {
	r.Run = Run{Claim: claim, Burst: r.Pending, Asked: r.Readers.Asked}
	r.Pending, r.Readers.Asked, r.Place = Burst{}, 0, Place{}
}

// PutBack undoes Start, for a key whose time turns out not to have come.
func (k *Key) PutBack() {
	taken := k.Run.Burst
	k.Readers.Asked = Earliest(k.Readers.Asked, k.Run.Asked)
	k.Run = Run{}
	if !taken.Exists() {
		return
	}
	newer := k.Pending
	k.Pending = Burst{
		First: Earliest(taken.First, newer.First), Urgency: max(taken.Urgency, newer.Urgency), Counted: Later(taken.Counted, newer.Counted),
		Bulk: taken.Bulk && (newer.Bulk || !newer.Exists()), Tenant: cmp.Or(newer.Tenant, taken.Tenant),
		Events: taken.Events + newer.Events, Reason: cmp.Or(newer.Reason, taken.Reason), Traces: JoinTraces(taken.Traces, newer.Traces),
	}
}

// A Result is what a rebuild has given.
type Result struct {
	Digest  string
	Changed bool // whatever the digest says
	Tags    string
	TTL     Millis
	Absent  bool
	InDoubt bool // the absence is
	Built   Time // if that is not now
}

// Succeed stores the running rebuild's result. The key is then idle, or debouncing if events came meanwhile.
func (k *Key) Succeed(result Result) (isChanged bool) {
	old := k.Value
	k.Value = Value{
		Fence: k.Run.Fence, Covers: k.Run.Claimed, Version: old.Version, Built: old.Built, Expires: old.Expires,
		TTL: result.TTL, Digest: result.Digest, Tags: result.Tags, Absent: result.Absent,
	}
	isChanged = result.Changed || !old.Exists() || old.Digest != result.Digest
	if isChanged {
		k.Value.Version, k.Value.Built = k.Run.Fence, cmp.Or(result.Built, k.Now)
	}
	if k.earnsNewLife(old, result) {
		k.Value.Expires = 0
		if result.TTL > 0 {
			k.Value.Expires = k.Now.Add(result.TTL)
		}
	}
	// An absence in doubt that has replaced a value is checked again, after as long as it has lasted.
	const firstRecheck = 1000
	switch {
	case !result.InDoubt || !old.Exists():
	case !old.Absent:
		k.Value.Recheck = firstRecheck
	case old.Recheck != 0:
		k.Value.Recheck = max(k.Now.Sub(old.Built), firstRecheck)
	}
	if k.Policy.DormantAfter != 0 && (!old.Exists() || k.Readers.Waiting != 0) {
		k.LastRead = k.Now
	}
	k.Run, k.Readers, k.Failure = Run{}, Readers{}, Failure{}
	k.LastRebuild, k.Grows = k.Now, false
	return isChanged
}

// earnsNewLife says that a value lives on for as long as someone cares about it. A refresh does
// not show that anyone does; under Lazy, neither does an event.
func (k *Key) earnsNewLife(old Value, result Result) bool {
	if !old.Exists() || old.TTL != result.TTL { // as when an absent key appears
		return true
	}
	hasReaders := k.Readers.Waiting != 0 || k.Readers.Extend || k.Readers.Seen != 0
	return hasReaders || k.Run.Burst.Exists() && !k.Policy.Lazy
}

// MissTag makes the key owed again after Succeed: an event for one of its new tags came during
// the rebuild, when the tag could not find the key.
func (k *Key) MissTag(at Position) {
	k.Hear(News{Low: at, High: at, Events: 1})
	// Only the tag's last event is known, and one who waits for an earlier must find the key owed.
	k.Pending.First = Earliest(k.Pending.First, k.Value.Fence.Time())
}

// HandBack ends the running rebuild with no result and no blame. The key is runnable at once.
func (k *Key) HandBack() {
	k.Failure.Deaths = 0 // they count only in a row, and this worker has lived
	k.restoreBurst()
	if !k.Pending.Exists() {
		k.Readers.Asked = k.Now
	}
}

// restoreBurst makes the rebuild's burst pending again, merged with any that came meanwhile.
func (k *Key) restoreBurst() {
	k.Run.Asked, k.Failure.Retry = 0, 0
	if k.Run.Burst.Exists() {
		k.Run.Burst.Urgency = Undebounced // it does not sit out a second debounce, and its "now" is spent
	}
	k.PutBack()
}

// A Fault is why a rebuild has failed.
type Fault struct {
	Error     string
	Delay     Millis // the least time to the retry
	Permanent bool
	Invalid   bool    // the key itself is at fault
	Jitter    float64 // from 0 to 1, at random
}

// Fail ends the running rebuild, and the key backs off or is parked. After the delay, a key that
// is owed a rebuild is tried again; one that only a reader wanted is not.
func (k *Key) Fail(fault Fault) {
	wasOwed, hasChangedSince := k.Run.Burst.Exists(), k.Pending.Exists()
	k.Failure = Failure{
		Count: k.Failure.Count + 1, Attempts: k.Failure.Attempts + 1, Tried: k.Run.Claimed,
		Error: fault.Error, Invalid: fault.Invalid, Asked: fault.Delay > 0,
	}
	k.restoreBurst()
	if k.Readers.Waiting != 0 {
		k.Readers.Waiting, k.Readers.Seen = 0, k.Now
	}
	k.LastRebuild = k.Now

	isOutOfAttempts := k.Policy.MaxAttempts > 0 && k.Failure.Attempts >= k.Policy.MaxAttempts
	switch {
	case (fault.Permanent || isOutOfAttempts) && wasOwed && !hasChangedSince: // a change may have mended even a permanent fault
		k.Failure.Parked, k.Failure.Attempts, k.Pending.Urgency = true, 0, NotUrgent
	case k.Pending.Urgency != Now:
		k.Failure.Retry = k.Now.Add(max(backoff(k.Failure.Count, fault.Jitter), fault.Delay))
	}
}

// LongestBackoff is the most that a key waits for its retry, unless the source asks for more.
const LongestBackoff Millis = 60_000

// backoff doubles with each failure, and adds up to half as much again.
func backoff(failures int, jitter float64) Millis {
	const shortest, mostJitter = 250, 0.5
	doubled := float64(int(shortest) << min(failures-1, 20))
	return Millis(min(doubled, float64(LongestBackoff)/(1+mostJitter)) * (1 + jitter*mostJitter))
}

// LoseWorker ends a rebuild whose lease has run out. The second time in a row counts as a
// failure: a key that kills its process must not take the fleet down in a loop.
func (k *Key) LoseWorker(jitter float64) {
	deaths := k.Failure.Deaths + 1
	if deaths == 1 {
		k.Failure.Attempts++
		k.HandBack()
	} else {
		k.Fail(Fault{Error: "its worker died or lost the lease " + strconv.Itoa(deaths) + " times in a row", Jitter: jitter})
	}
	k.Failure.Deaths = deaths
}

// Warm has a key built that has no value. It is owed, unlike a reader's miss, so that a failure is retried.
func (k *Key) Warm() {
	if !k.Value.Exists() && !k.IsBusy() {
		k.Pending, k.LastEvent = Burst{First: k.Now, Urgency: Undebounced, Bulk: true, Reason: "warm"}, k.Now
	}
}

// Forget drops all that is known of the key. A running rebuild can no longer commit.
func (k *Key) Forget() { k.Record = Record{} }
