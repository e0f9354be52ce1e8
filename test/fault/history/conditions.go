package history

import (
	"fmt"
	"slices"
	"time"
)

// Conditions are the settings of the fleet and what befell it.
type Conditions struct {
	Debounce, MaxWait, MaxLag, Lease, TTL time.Duration
	// Slack is how long after its due time a rebuild may reach the source.
	Slack time.Duration

	Faults []Fault
	Stalls []Span   // in which the test, Redis or a worker got no CPU
	Resets []Notice // a watcher was told that it has missed notifications
}

// A Fault lasts from its injection until the fleet has recovered. One that loses
// writes is two faults: the short span of the loss, and the long one of the delay.
type Fault struct {
	Span
	Name   string
	Effect Effect
	Only   string // the one aggregate that it excuses, if not all
}

func (f Fault) String() string { return fmt.Sprintf("%v fault   %s", f.Span, f.Name) }

// An Effect is a set of excuses that a fault gives the fleet. A fault with none
// must go unnoticed.
type Effect uint8

const (
	Delays    Effect = 1 << iota // rebuilds may be late, cut short or repeated
	Freezes                      // a worker cannot cancel its handlers
	Refuses                      // Redis takes no new events
	Replays                      // events that were covered count again
	Loses                        // Redis forgets writes that it acknowledged
	RollsBack                    // and an older state may return
	Neighbour                    // no excuse: it hits another aggregate, so harm breaks G9
	Redeploys                    // no excuse: settle.yaml changes, so a lost change breaks G12
)

func (j judge) during(s Span, effect Effect) bool {
	return slices.ContainsFunc(j.Faults, func(f Fault) bool {
		return f.Effect&effect != 0 && f.meets(s) && (f.Only == "" || f.Only == j.Aggregate)
	})
}

// tolerance is the most stalled time that a rule about time puts up with. A
// lease is renewed every third of it, so it outlives a stall of twice this.
func (j judge) tolerance() time.Duration { return j.Lease / 3 }

// stalled reports whether stalls can explain a delay in s. It looks back too,
// since a lease that an earlier stall cost takes time to pass on.
func (j judge) stalled(s Span) bool {
	s.From -= 2 * j.Lease
	var total time.Duration
	for _, stall := range j.Stalls {
		if stall.meets(s) {
			total += stall.length()
		}
	}
	return total > j.tolerance()
}

func (j judge) calm(s Span) bool {
	return !j.during(s, Delays|Freezes|Replays|Loses|RollsBack) && !j.stalled(s)
}

// young reports whether a value is, at t, too far from the end of its ttl to
// have expired or to be rebuilt ahead of that.
func (j judge) young(value Commit, t time.Duration) bool { return t-value.From < j.TTL/2 }
