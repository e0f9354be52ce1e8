package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Guarantee is one of the promises in docs/guarantees.md.
type Guarantee int

const (
	NoLostChange Guarantee = iota + 1
	OneRebuildPerBurst
	BoundedWait
	OneOwner
	FencedCommit
	ToldAfterStored
	NoStampede
	ReadYourWrite
	Isolation
	SettledRead
	FollowedQuery
	RollingDeploy
	ProvedFresh
)

// Guarantees lists those that the rules judge.
var Guarantees = []Guarantee{
	NoLostChange, OneRebuildPerBurst, BoundedWait, OneOwner, FencedCommit,
	ToldAfterStored, NoStampede, ReadYourWrite, Isolation, SettledRead, FollowedQuery, RollingDeploy, ProvedFresh,
}

func (g Guarantee) String() string { return fmt.Sprintf("G%d", int(g)) }

// A Verdict is what the rules found.
type Verdict struct {
	Violations []Violation
	// Judged counts the cases in which a rule applied, so that a run that
	// excused everything cannot pass for a proof.
	Judged [ProvedFresh + 1]int
	// CalmReads counts those in which an unproved value would have been a false alarm.
	CalmReads int
}

// Add adds what other found to v.
func (v *Verdict) Add(other Verdict) {
	v.Violations = append(v.Violations, other.Violations...)
	v.CalmReads += other.CalmReads
	for g, n := range other.Judged {
		v.Judged[g] += n
	}
}

// A Violation is a broken guarantee.
type Violation struct {
	Guarantee Guarantee
	Key       string
	What      string
	Events    string // the offending ones, marked, among those around them
}

func (v Violation) String() string {
	return fmt.Sprintf("%v broken on %s: %s\n%s", v.Guarantee, v.Key, v.What, v.Events)
}

// Check adds to v what has gone wrong with k. Nothing that happens later can mend that.
func (v *Verdict) Check(c *Conditions, k *Key) {
	j := judge{v, c, k}
	j.rebuildsHaveCauses()
	j.waitsAreBounded()
	j.rebuildsDoNotOverlap()
	j.leasesAreRenewed()
	j.commitsAreFenced()
	j.unchangedResultsAreSilent()
	j.watchersSeeVersionsRise()
	j.readsAreGenuine()
	j.readsDoNotGoBack()
	j.valuesOutliveInvalidation()
	j.receiptsAreHonoured()
	j.freshReadsAreProved()
}

// Owed adds to v what has yet to happen to k. It is a violation only once the
// faults have healed and the fleet has had its time.
func (v *Verdict) Owed(c *Conditions, k *Key) {
	j := judge{v, c, k}
	j.lastChangeIsStored()
	j.storedValuesAreAnnounced()
	j.watchersHaveCaughtUp()
}

type judge struct {
	*Verdict
	*Conditions
	*Key
}

type record interface {
	fmt.Stringer
	start() time.Duration
}

// require judges one case.
func (j judge) require(g Guarantee, ok bool, what string, offending ...record) {
	j.Judged[g]++
	if ok {
		return
	}
	key := j.Aggregate + "/" + j.Name
	if slices.ContainsFunc(j.Violations, func(v Violation) bool { return v.Key == key && v.What == what }) {
		return
	}
	j.Violations = append(j.Violations, Violation{g, key, what, j.around(offending)})
}

// around lists the offending records among the key's other ones and the faults.
func (j judge) around(offending []record) string {
	const context = 12
	all := slices.Concat(records(j.Writes), records(j.Rebuilds), records(j.Commits), records(j.Reads), records(j.Notices))
	for _, f := range j.Faults {
		if f.To >= j.Born {
			all = append(all, f)
		}
	}
	slices.SortStableFunc(all, func(a, b record) int { return cmp.Compare(a.start(), b.start()) })

	offends := func(r record) bool { return slices.Contains(offending, r) }
	var out strings.Builder
	for i, r := range all {
		switch {
		case offends(r):
			fmt.Fprintf(&out, "> %v\n", r)
		case slices.ContainsFunc(all[max(0, i-context):min(len(all), i+context+1)], offends):
			fmt.Fprintf(&out, "  %v\n", r)
		}
	}
	return out.String()
}

func records[R record](list []R) []record {
	out := make([]record, len(list))
	for i, r := range list {
		out[i] = r
	}
	return out
}

// life is the span from the key's birth on.
func (j judge) life() Span { return Span{j.Born, Forever} }
