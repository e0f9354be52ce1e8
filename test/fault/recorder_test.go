package fault

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/test/fault/history"
)

// A subject is a key under test: its counter in the source, and its history.
type subject struct {
	history.Key
	count   int
	takes   time.Duration // how long the source takes to answer
	started chan struct{} // told when a rebuild reaches the source
	retires int           // the round at whose end it is judged and forgotten
}

func (s *subject) path() string { return s.Aggregate + "/" + s.Name }

// A recorder holds the history of the keys that are not yet judged, so its size
// does not grow with the length of the run.
type recorder struct {
	start time.Time

	mu         sync.Mutex // also guards every subject and fact
	subjects   map[string]*subject
	copies     map[string]*factCopy
	conditions history.Conditions
	verdict    history.Verdict
	totals     totals
}

type totals struct{ keys, events, rebuilds, commits, reads, notices int }

func newRecorder() *recorder {
	return &recorder{
		start:      time.Now(),
		subjects:   map[string]*subject{},
		copies:     map[string]*factCopy{},
		conditions: history.Conditions{Debounce: debounce, MaxWait: maxWait, MaxLag: maxLag, Lease: lease, TTL: ttl, Slack: slack},
	}
}

func (r *recorder) now() time.Duration { return time.Since(r.start) }

func (r *recorder) since(from time.Duration) history.Span {
	return history.Span{From: from, To: r.now()}
}

func (r *recorder) locked(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

func (r *recorder) add(s *subject) *subject {
	s.Born, s.started = r.now(), make(chan struct{}, 1)
	r.locked(func() { r.subjects[s.path()] = s })
	return s
}

// update changes the subject at path, unless it has retired.
func (r *recorder) update(path string, change func(*subject)) {
	r.locked(func() {
		if s := r.subjects[path]; s != nil {
			change(s)
		}
	})
}

// begin opens a fault, and returns the function that closes it.
func (r *recorder) begin(f history.Fault) (end func()) {
	f.Span = history.Span{From: r.now(), To: history.Forever}
	r.locked(func() { r.conditions.Faults = append(r.conditions.Faults, f) })
	return func() {
		r.locked(func() { r.conditions.Faults[slices.Index(r.conditions.Faults, f)].To = r.now() })
	}
}

// watchForStalls calls probe at a steady pace, and records each time that the
// call or the pause before it took too long.
func (r *recorder) watchForStalls(ctx context.Context, probe func()) {
	const pace, notable = 100 * time.Millisecond, 50 * time.Millisecond
	for from := r.now(); pause(ctx, pace); from = r.now() {
		probe()
		stall := r.since(from + pace)
		if stall.To-stall.From < notable {
			continue
		}
		r.locked(func() {
			// Every probe sees a stall of the whole machine. Count it once.
			stalls := r.conditions.Stalls
			for n := len(stalls) - 1; n >= 0 && stalls[n].To >= stall.From; n-- {
				stall = history.Span{From: min(stall.From, stalls[n].From), To: max(stall.To, stalls[n].To)}
				stalls = stalls[:n]
			}
			stalls = append(stalls, stall)
			r.conditions.Stalls = stalls
		})
	}
}

// owed returns what the fleet has yet to do.
func (r *recorder) owed() (v history.Verdict) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.subjects {
		v.Owed(&r.conditions, &s.Key)
	}
	return v
}

// settle waits until the fleet owes nothing, and reports whether that came to
// pass. It only looks at the history, so it cannot mend what it is looking for.
func (r *recorder) settle(ctx context.Context, patience time.Duration) bool {
	deadline := r.now() + patience
	v := r.owed()
	for len(v.Violations) > 0 && r.now() < deadline && pause(ctx, 100*time.Millisecond) {
		v = r.owed()
	}
	r.locked(func() { r.verdict.Add(v) })
	return len(v.Violations) == 0
}

// retire judges and forgets the subjects whose last round has come.
func (r *recorder) retire(round int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	horizon := r.now()
	for path, s := range r.subjects {
		if s.retires > round {
			horizon = min(horizon, s.Born)
			continue
		}
		r.verdict.Check(&r.conditions, &s.Key)
		r.totals.keys++
		r.totals.rebuilds += len(s.Rebuilds)
		r.totals.commits += len(s.Commits)
		r.totals.reads += len(s.Reads)
		r.totals.notices += len(s.Notices)
		delete(r.subjects, path)
	}
	horizon -= ttl
	c := &r.conditions
	c.Faults = slices.DeleteFunc(c.Faults, func(f history.Fault) bool { return f.To < horizon })
	c.Stalls = slices.DeleteFunc(c.Stalls, func(s history.Span) bool { return s.To < horizon })
	c.Resets = slices.DeleteFunc(c.Resets, func(n history.Notice) bool { return n.To < horizon })
}

// pause sleeps, and reports whether ctx is still live.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
