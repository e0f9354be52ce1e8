package fault

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/settle/settle/test/fault/history"
)

// A fact is a counter in the source that several aggregates copy under one key.
// Only the first is told of a change; the others depend on it.
type fact struct {
	key     string
	count   int
	copies  []*factCopy   // each before its dependent
	wasRead chan struct{} // gets an element once a rebuild has read the count
}

type factCopy struct {
	history.Copy
	fact *fact
}

func (c *factCopy) path() string { return c.Aggregate + "/" + c.Name }

func (r *recorder) addFact(key string, aggregates ...string) *fact {
	f := &fact{key: key, wasRead: make(chan struct{}, 1)}
	r.locked(func() {
		for _, aggregate := range aggregates {
			c := &factCopy{fact: f, Copy: history.Copy{
				Key:       history.Key{Aggregate: aggregate, Name: key, Born: r.now()},
				Redefined: aggregate == patterned || aggregate == linkedSource || aggregate == linkedDependent,
				Followed:  aggregate == followed || aggregate == follower || aggregate == coded,
				Rushed:    aggregate == follower,
				MaxLag:    maxLag,
			}}
			if slices.Contains(withShortMaxLag, aggregate) {
				c.MaxLag = shortMaxLag
			}
			f.copies, r.copies[c.path()] = append(f.copies, c), c
		}
	})
	return f
}

// store reads each copy, so that there is an old value to go stale. It reports
// whether all of them have one.
func (f *fleet) store(ctx context.Context, via int, fact *fact) bool {
	for _, c := range fact.copies {
		if read := f.readCopy(ctx, via, c); read.Status != http.StatusOK {
			return false
		}
	}
	return true
}

func (f *fleet) readCopy(ctx context.Context, via int, c *factCopy) history.Read {
	read := f.get(ctx, via, c.path(), nil)
	f.locked(func() { c.Reads = append(c.Reads, read) })
	return read
}

// change raises the facts' counters, and then calls invalidate, which reports
// whether its invalidation was accepted.
func (r *recorder) change(w history.Write, invalidate func() bool, facts ...*fact) {
	from := r.now()
	r.locked(func() {
		for _, f := range facts {
			f.count++
		}
	})
	w.Events, w.Accepted = 1, invalidate()
	w.Span = r.since(from)
	r.locked(func() {
		for _, f := range facts {
			for _, c := range f.copies {
				c.Writes = append(c.Writes, w)
			}
		}
	})
}

// compareCopies waits until every copy equals its fact, and reports whether that
// came to pass. Then it forgets the facts.
func (r *run) compareCopies(patience time.Duration) bool {
	var waiting []*fact
	r.locked(func() {
		for _, c := range r.copies {
			if c == c.fact.copies[0] && len(c.Writes) > 0 {
				waiting = append(waiting, c.fact)
			}
		}
	})
	var found history.Verdict
	for deadline := r.now() + patience; len(waiting) > 0; {
		lastTry := r.now() > deadline
		waiting = slices.DeleteFunc(waiting, func(f *fact) bool {
			v := r.compareFact(f)
			if len(v.Violations) > 0 && !lastTry {
				return false
			}
			found.Add(v)
			return true
		})
		if len(waiting) > 0 {
			pause(r.t.Context(), beat)
		}
	}
	r.locked(func() { r.verdict.Add(found) })
	r.forgetCopies()
	return len(r.verdict.Violations) == 0
}

// forgetCopies first judges all their reads.
func (r *recorder) forgetCopies() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.copies {
		r.verdict.Freshness(&r.conditions, c.Copy)
	}
	clear(r.copies)
}

// compareFact goes from the last dependent towards the source, and stops at the
// first copy that is behind. A read may build a value, whose on_change would
// mend its dependents, so none is read until they have been found right.
func (r *run) compareFact(f *fact) (v history.Verdict) {
	for _, c := range slices.Backward(f.copies) {
		// A value that expires at once is right by then, whatever was lost.
		if r.edges.expires(c.Aggregate) || !r.edges.version.promises(c.Aggregate, c.Name) {
			continue
		}
		read := r.readCopy(r.t.Context(), survivor, c)
		r.locked(func() { v.Compare(&r.conditions, c.Copy, read) })
		if len(v.Violations) > 0 {
			break
		}
	}
	return v
}
