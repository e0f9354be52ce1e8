// Package history judges what the clients and the source of a fleet saw against
// Settle's guarantees, one key at a time.
//
// Most rules need only the order of what was recorded, and hold whatever the
// faults and however slow the machine. A rule about time is applied only to a
// span in which no fault was injected and no long stall was measured.
package history

import (
	"fmt"
	"math"
	"time"
)

// Forever is the end of a span that is still open.
const Forever = time.Duration(math.MaxInt64)

// A Span is a part of the run, in time since its start.
type Span struct{ From, To time.Duration }

func (s Span) length() time.Duration { return s.To - s.From }
func (s Span) start() time.Duration  { return s.From }
func (s Span) meets(t Span) bool     { return s.From <= t.To && t.From <= s.To }
func (s Span) within(t Span) bool    { return t.From < s.From && s.To < t.To }

func (s Span) String() string {
	switch s.To {
	case s.From:
		return fmt.Sprintf("%9.4fs %10s", s.From.Seconds(), "")
	case Forever:
		return fmt.Sprintf("%9.4fs %10s", s.From.Seconds(), "open")
	}
	return fmt.Sprintf("%9.4fs %9.4fs", s.From.Seconds(), s.To.Seconds())
}

// At returns the span of one instant.
func At(t time.Duration) Span { return Span{t, t} }

// A Key is all that happened to one key.
type Key struct {
	Aggregate, Name string
	Born            time.Duration // nothing touched it before
	Noisy           bool          // its handler is made to hang, so nothing is promised about time
	Watchers        []string      // those that must hear of its last version

	Writes   []Write
	Rebuilds []Rebuild // by start
	Commits  []Commit  // in the order of the "rebuilt" stream
	Reads    []Read
	Notices  []Notice // in the order of arrival
}

// A Write is one call that sent invalidations, after the source had changed.
type Write struct {
	Span
	Events   int
	Accepted bool // otherwise it may or may not have arrived
	Prefix   bool // reaches the key only if it has a value
}

// A Rebuild is one request, as the source saw it.
type Rebuild struct {
	Span
	Worker  int
	Fence   int64
	Outcome Outcome
	Body    string // made of what the source held at the span's start
}

// An Outcome says how a request to the source ended.
type Outcome string

const (
	Running   Outcome = "running"
	Answered  Outcome = "answered"
	Failed    Outcome = "failed"    // the source answered with an error
	Cancelled Outcome = "cancelled" // the worker hung up
)

// A Commit is an entry of the "rebuilt" stream. Its span runs from the entry's
// built_at to the moment when the test read it.
type Commit struct {
	Span
	Version int64
}

// A Read is one GET of the value.
type Read struct {
	Span
	After    *Write // the write whose receipt it gave
	Settled  bool
	Status   int // 0 if no answer came
	Version  int64
	Body     string
	Stale    bool
	AsOf     *time.Duration
	Unproved string // why, if it is
}

// A Notice is an SSE event that a watcher received.
type Notice struct {
	Span
	Watcher string
	Version int64
}

func (w Write) String() string {
	return fmt.Sprintf("%v write   events=%d accepted=%t prefix=%t", w.Span, w.Events, w.Accepted, w.Prefix)
}

func (r Rebuild) String() string {
	return fmt.Sprintf("%v rebuild fence=%d worker=%d %s %s", r.Span, r.Fence, r.Worker, r.Outcome, r.Body)
}

func (c Commit) String() string { return fmt.Sprintf("%v commit  version=%d", c.Span, c.Version) }

func (r Read) String() string {
	text := fmt.Sprintf("%v read    version=%d status=%d stale=%t receipt=%t settled=%t %s", r.Span, r.Version, r.Status, r.Stale, r.After != nil, r.Settled, r.Body)
	if r.AsOf != nil {
		text += fmt.Sprintf(" as of %.3fs %s", r.AsOf.Seconds(), r.Unproved)
	}
	return text
}

func (n Notice) String() string {
	return fmt.Sprintf("%v notice  version=%d watcher=%s", n.Span, n.Version, n.Watcher)
}

// answer returns the rebuild that made a version.
func (k *Key) answer(version int64) (Rebuild, bool) {
	for _, r := range k.Rebuilds {
		if r.Fence == version && r.Outcome == Answered {
			return r, true
		}
	}
	return Rebuild{}, false
}

func (k *Key) commit(version int64) (Commit, bool) {
	for _, c := range k.Commits {
		if c.Version == version {
			return c, true
		}
	}
	return Commit{}, false
}

// builtAfter reports whether a rebuild that started after t answered with body.
// Going by the body and not the version credits a rebuild whose result was unchanged.
func (k *Key) builtAfter(t time.Duration, body string) bool {
	for _, r := range k.Rebuilds {
		if r.From > t && r.Outcome == Answered && r.Body == body {
			return true
		}
	}
	return false
}
