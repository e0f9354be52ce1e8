package history

import (
	"cmp"
	"slices"
	"time"
)

// tick covers Redis's rounding of times to milliseconds.
const tick = 2 * time.Millisecond

// G1. An invalidation that Redis has lost does not build a key that has no value. Copies, which have one, get no such excuse.
func (j judge) lastChangeIsStored() {
	var last *Write
	for i, w := range j.Writes {
		exposed := Span{w.From, Forever}
		if w.Prefix {
			exposed = j.life()
		}
		isOwed := w.Accepted && !j.during(exposed, Loses) && !j.mayFindItExpired(w)
		if isOwed && (last == nil || w.From > last.From) {
			last = &j.Writes[i]
		}
	}
	if last == nil {
		return
	}
	var stored Rebuild
	if len(j.Commits) > 0 {
		stored, _ = j.answer(j.Commits[len(j.Commits)-1].Version)
	}
	j.require(NoLostChange, j.builtAfter(last.From, stored.Body), "no rebuild started after an accepted invalidation and committed", *last)
}

// mayFindItExpired reports whether a fault and a starved machine together may have held a prefix
// up until the last value had expired. A prefix builds no key that has no value.
func (j judge) mayFindItExpired(w Write) bool {
	if !w.Prefix || len(j.Commits) == 0 {
		return false
	}
	untilExpiry := Span{w.From, j.Commits[len(j.Commits)-1].From + j.TTL}
	return j.during(untilExpiry, Delays) && j.stalled(untilExpiry)
}

// G2 and G7. A rebuild starts a debounce or more after the oldest event that it
// covers, and covers every event sent by then. So writes that all fit in one
// debounce cause one commit, however late the workers are. Misses add one more.
func (j judge) rebuildsHaveCauses() {
	bursts, countable := j.bursts()
	if !countable || len(j.Commits) == 0 {
		return
	}
	first := j.Commits[0]
	judged := Span{j.Born, first.From + j.TTL/2}
	g, allowed := OneRebuildPerBurst, bursts
	if slices.ContainsFunc(j.Reads, func(r Read) bool { return r.From <= first.To }) {
		allowed++
		if bursts == 0 {
			g = NoStampede
		}
	}
	var commits, rebuilds []record
	active := At(j.Born)
	for _, c := range j.Commits {
		if c.From < judged.To {
			commits = append(commits, c)
			active.To = max(active.To, c.To)
		}
	}
	for _, r := range j.Rebuilds {
		if r.From < judged.To && r.Outcome == Answered {
			rebuilds = append(rebuilds, r)
			active.To = max(active.To, r.To)
		}
	}
	if !j.during(active, Loses|Replays) {
		j.require(g, len(commits) <= allowed, "more commits than bursts and misses", commits...)
	}
	if j.calm(active) && !j.Noisy {
		j.require(g, len(rebuilds) <= allowed, "more rebuilds than bursts and misses", rebuilds...)
	}
}

// bursts splits the writes into groups that are each shorter than the debounce.
// That cannot be done if one write was slower, or may still arrive.
func (j judge) bursts() (n int, ok bool) {
	writes := slices.SortedFunc(slices.Values(j.Writes), func(a, b Write) int { return cmp.Compare(a.From, b.From) })
	var opened time.Duration
	for _, w := range writes {
		if !w.Accepted || w.length()+tick >= j.Debounce {
			return 0, false
		}
		if n == 0 || w.Prefix || w.To-opened+tick >= j.Debounce {
			n, opened = n+1, w.From
		}
	}
	return n, true
}

// G3, and G9 while another aggregate is in trouble.
func (j judge) waitsAreBounded() {
	if j.Noisy {
		return
	}
	for _, w := range j.Writes {
		if !w.Accepted || w.Prefix {
			continue
		}
		due := w.To + j.MaxWait
		next := slices.IndexFunc(j.Rebuilds, func(r Rebuild) bool { return r.From > w.From })
		if next < 0 {
			continue // G1's business
		}
		if next > 0 {
			due = max(due, min(j.Rebuilds[next-1].To, j.Rebuilds[next].From))
		}
		wait := Span{w.From, min(j.Rebuilds[next].From, due+j.Slack)}
		if !j.calm(wait) {
			continue
		}
		g := BoundedWait
		if j.during(wait, Neighbour) {
			g = Isolation
		}
		j.require(g, j.Rebuilds[next].From <= due+j.Slack, "a rebuild started long after max_wait", w, j.Rebuilds[next])
	}
}

// G4. A worker that is cut off must hang up before its lease passes on. Only a
// frozen one cannot, and only a Redis that forgot the lease passes it on early.
func (j judge) rebuildsDoNotOverlap() {
	for i := 1; i < len(j.Rebuilds); i++ {
		old, next := j.Rebuilds[i-1], j.Rebuilds[i]
		both := Span{old.From - j.Lease, next.From + j.tolerance()}
		if !j.during(both, Freezes|Loses) && !j.stalled(both) {
			j.require(OneOwner, old.To <= both.To, "two rebuilds ran at once", old, next)
		}
	}
}

// G4. With no fault, a rebuild keeps its lease for as long as it runs.
func (j judge) leasesAreRenewed() {
	for _, r := range j.Rebuilds {
		if !j.Noisy && r.Outcome != Running && j.calm(r.Span) {
			j.require(OneOwner, r.Outcome != Cancelled, "a rebuild lost its lease with no fault", r)
		}
	}
}

// G5. Once a later rebuild has reached the source, the earlier one's lease is gone.
func (j judge) commitsAreFenced() {
	for i, c := range j.Commits {
		made, ok := j.answer(c.Version)
		j.require(FencedCommit, ok, "a version was announced that the source never answered", c)
		if j.during(Span{made.From, c.To}, RollsBack) {
			continue
		}
		if i > 0 {
			j.require(FencedCommit, c.Version > j.Commits[i-1].Version, "the version did not rise", j.Commits[i-1], c)
		}
		if next := slices.IndexFunc(j.Rebuilds, func(r Rebuild) bool { return r.Fence > c.Version }); next >= 0 {
			heir := j.Rebuilds[next]
			j.require(FencedCommit, max(made.To, c.From-tick) < heir.From, "a rebuild committed after its lease had passed on", made, heir, c)
		}
	}
}

// G6.
func (j judge) unchangedResultsAreSilent() {
	for i := 1; i < len(j.Commits); i++ {
		old, next := j.Commits[i-1], j.Commits[i]
		was, known := j.answer(old.Version)
		is, _ := j.answer(next.Version)
		if known && j.young(old, next.From) && !j.during(Span{old.From, next.To}, Loses) {
			j.require(ToldAfterStored, was.Body != is.Body, "an unchanged result got a new version", old, next)
		}
	}
}
