package history

import (
	"net/http"
	"strconv"
	"time"
)

// A freshness is one key under G13.
type freshness struct {
	judge
	maxLag   time.Duration
	isRushed bool // see Copy
	shows    func(r Read, write int) bool
}

// G13, for a key whose rebuilds the source has recorded.
func (j judge) freshReadsAreProved() {
	freshness{j, j.MaxLag, false, func(r Read, write int) bool { return j.builtAfter(j.Writes[write].From, r.Body) }}.check()
}

// Freshness adds to v what G13 says of all of a copy's reads.
func (v *Verdict) Freshness(c *Conditions, k Copy) {
	if k.Redefined { // half of the time, nobody has told Settle of its path
		return
	}
	freshness{judge{v, c, &k.Key}, k.MaxLag, k.Rushed, func(r Read, write int) bool {
		count, err := strconv.Atoi(r.Body)
		return err == nil && count > write
	}}.check()
}

// No fault excuses an old value. Only a fault excuses an alarm.
func (f freshness) check() {
	for _, r := range f.Reads {
		if r.Status != http.StatusOK || r.AsOf == nil { // the last release does not say
			continue
		}
		if last := f.lastWriteBefore(r.From - f.maxLag); last >= 0 && !r.Stale {
			f.require(ProvedFresh, f.shows(r, last), "a value read as fresh, and lacked a change older than max_lag", f.Writes[last], r)
		}
		if last := f.lastWriteBefore(*r.AsOf); last >= 0 {
			f.require(ProvedFresh, f.shows(r, last), "a value lacked a change from before the time that it is as of", f.Writes[last], r)
		}
		f.require(ProvedFresh, r.Stale || *r.AsOf >= r.From-f.maxLag-tick, "a value read as fresh, and is as of more than max_lag ago", r)

		if before := (Span{r.From - f.maxLag, r.To}); !f.isRushed && f.calm(before) && !f.during(before, Refuses) {
			f.CalmReads++
			f.require(ProvedFresh, r.Unproved == "", "a false alarm: a value was unproved with no fault", r)
		}
	}
}

// lastWriteBefore returns the index of the accepted write that began last, of those that had ended by t, or -1.
func (f freshness) lastWriteBefore(t time.Duration) int {
	last := -1
	for i, w := range f.Writes {
		if w.Accepted && w.To < t && (last < 0 || w.From >= f.Writes[last].From) {
			last = i
		}
	}
	return last
}
