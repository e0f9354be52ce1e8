package history

import (
	"net/http"
	"slices"
)

// G5. A value's version is the fence of the rebuild that made its bytes.
func (j judge) readsAreGenuine() {
	for _, r := range j.Reads {
		if r.Status == http.StatusOK {
			made, _ := j.answer(r.Version)
			j.require(FencedCommit, made.Outcome == Answered && made.Body == r.Body, "a read's bytes are not those of its version", r, made)
		}
	}
}

// G5 and G6. Whatever anyone had read or been told before a read began, that
// read returns no less. This holds across a flush too.
func (j judge) readsDoNotGoBack() {
	type sight struct {
		record
		Span
		version int64
		breaks  Guarantee
	}
	var sights []sight
	for _, c := range j.Commits {
		sights = append(sights, sight{c, c.Span, c.Version, ToldAfterStored})
	}
	for _, n := range j.Notices {
		sights = append(sights, sight{n, n.Span, n.Version, ToldAfterStored})
	}
	for _, r := range j.Reads {
		sights = append(sights, sight{r, r.Span, r.Version, FencedCommit})
	}
	for _, r := range j.Reads {
		var best sight
		for _, s := range sights {
			if s.To < r.From && s.version > best.version {
				best = s
			}
		}
		if r.Status == http.StatusOK && best.version > 0 && !j.rolledBack(best.version, r.Span) {
			j.require(best.breaks, r.Version >= best.version, "a read returned an older version than was known", best.record, r)
		}
	}
}

// rolledBack reports whether a failover may have undone version before s ended.
func (j judge) rolledBack(version int64, s Span) bool {
	made, _ := j.answer(version)
	return j.during(Span{made.From, s.To}, RollsBack)
}

// G7. Once a key has a value, readers get it, marked stale while it is rebuilt.
func (j judge) valuesOutliveInvalidation() {
	for _, r := range j.Reads {
		var value Commit
		for _, c := range j.Commits {
			if c.To < r.From {
				value = c
			}
		}
		if r.After != nil || value.Version == 0 || !j.young(value, r.To) || j.during(Span{value.From, r.To}, Loses) {
			continue
		}
		missed := r.Status == http.StatusNotFound || r.Status == http.StatusBadGateway || r.Status != http.StatusOK && j.calm(r.Span)
		j.require(NoStampede, !missed, "a read of a stored key got no value", value, r)
		if r.Version != value.Version {
			continue
		}
		for _, b := range j.Rebuilds {
			if _, owner := j.commit(b.Fence); owner && r.within(b.Span) {
				j.require(NoStampede, r.Stale, "a value that was being rebuilt was not marked stale", b, r)
			}
		}
	}
}

// G8. No fault excuses it: where Redis lost the invalidation, the read may fail.
func (j judge) receiptsAreHonoured() {
	for _, r := range j.Reads {
		switch {
		case r.After == nil:
		case r.Status == http.StatusOK:
			j.require(ReadYourWrite, j.builtAfter(r.After.From, r.Body), "a read returned a value from before its receipt", *r.After, r)
		case r.Status == http.StatusServiceUnavailable && j.during(r.Span, Refuses):
		case j.calm(Span{r.After.From, r.To}):
			j.require(ReadYourWrite, false, "a read with a receipt failed with no fault", *r.After, r)
		}
	}
}

// G5. A watcher that reconnects may hear a version again, but never an older one.
func (j judge) watchersSeeVersionsRise() {
	last := map[string]Notice{}
	for _, n := range j.Notices {
		_, genuine := j.answer(n.Version)
		j.require(FencedCommit, genuine, "a watcher heard of a version that the source never answered", n)
		if before, ok := last[n.Watcher]; ok && !j.rolledBack(before.Version, n.Span) {
			j.require(FencedCommit, n.Version >= before.Version, "a watcher saw the version go down", before, n)
		}
		last[n.Watcher] = n
	}
}

// G6. A value and its notification commit together.
func (j judge) storedValuesAreAnnounced() {
	for _, r := range j.Reads {
		if made, ok := j.answer(r.Version); ok && !j.during(Span{made.From, Forever}, Loses) {
			_, announced := j.commit(r.Version)
			j.require(ToldAfterStored, announced, "a stored version was never announced", r)
		}
	}
}

// G6. A watcher hears of the last version, or is told that it has missed some.
func (j judge) watchersHaveCaughtUp() {
	if len(j.Commits) == 0 {
		return
	}
	last := j.Commits[len(j.Commits)-1]
	if j.during(Span{last.From, Forever}, Loses) {
		return
	}
	for _, watcher := range j.Watchers {
		heard := slices.ContainsFunc(j.Notices, func(n Notice) bool { return n.Watcher == watcher && n.Version >= last.Version })
		reset := slices.ContainsFunc(j.Resets, func(n Notice) bool { return n.Watcher == watcher && n.From >= last.From })
		j.require(ToldAfterStored, heard || reset, "watcher "+watcher+" never heard of the last version", last)
	}
}
