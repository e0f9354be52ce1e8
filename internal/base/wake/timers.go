package wake

import (
	"container/heap"
	"context"
	"sync"
	"time"
)

// Timers are many timers on one of the runtime's. Setting one of those may wake
// another thread, which shows beside a round trip on loopback; and timers
// that guard short calls are nearly all stopped long before they ring.
//
// The zero Timers is ready to use, and needs no closing.
type Timers struct {
	mu      sync.Mutex
	pending byTime
	shared  *time.Timer
	ringsAt time.Time // zero if shared is not set
}

// A Timer calls a function, on a goroutine of its own, unless it is stopped in time.
type Timer struct {
	timers *Timers
	call   func()
	at     time.Time
	index  int // in pending, or notPending
}

const notPending = -1

// At returns a Timer that calls f at the given time.
func (ts *Timers) At(at time.Time, f func()) *Timer {
	t := &Timer{timers: ts, call: f, index: notPending}
	t.Reset(at)
	return t
}

// WithTimeout is context.WithTimeout on the shared timer, for a parent that has no deadline.
func (ts *Timers) WithTimeout(parent context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(parent)
	deadline := time.Now().Add(timeout)
	timer := ts.At(deadline, func() { cancel(context.DeadlineExceeded) })
	return withDeadline{ctx, deadline}, func() {
		timer.Stop()
		cancel(nil)
	}
}

type withDeadline struct {
	context.Context
	deadline time.Time
}

func (c withDeadline) Deadline() (time.Time, bool) { return c.deadline, true }

func (c withDeadline) Err() error { return context.Cause(c.Context) }

// Reset sets the Timer for another time, also if it has rung or was stopped.
func (t *Timer) Reset(at time.Time) {
	ts := t.timers
	ts.mu.Lock()
	defer ts.mu.Unlock()
	if t.at = at; t.index == notPending {
		heap.Push(&ts.pending, t)
	} else {
		heap.Fix(&ts.pending, t.index)
	}
	ts.ringBy(at)
}

// Stop keeps the Timer from ringing. It leaves the shared timer set, to ring for nothing.
func (t *Timer) Stop() {
	t.timers.mu.Lock()
	defer t.timers.mu.Unlock()
	if t.index != notPending {
		heap.Remove(&t.timers.pending, t.index)
	}
}

func (ts *Timers) ringBy(at time.Time) {
	if !ts.ringsAt.IsZero() && !at.Before(ts.ringsAt) {
		return
	}
	if ts.ringsAt = at; ts.shared == nil {
		ts.shared = time.AfterFunc(time.Until(at), ts.ring)
	} else {
		ts.shared.Reset(time.Until(at))
	}
}

func (ts *Timers) ring() {
	ts.mu.Lock()
	defer ts.mu.Unlock()
	for now := time.Now(); len(ts.pending) > 0 && !ts.pending[0].at.After(now); {
		go heap.Pop(&ts.pending).(*Timer).call()
	}
	if ts.ringsAt = (time.Time{}); len(ts.pending) > 0 {
		ts.ringBy(ts.pending[0].at)
	}
}

// byTime is a heap.Interface.
type byTime []*Timer

func (h byTime) Len() int           { return len(h) }
func (h byTime) Less(i, j int) bool { return h[i].at.Before(h[j].at) }

func (h byTime) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *byTime) Push(t any) {
	t.(*Timer).index = len(*h)
	*h = append(*h, t.(*Timer))
}

func (h *byTime) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	t.index = notPending
	return t
}
