package wake

import (
	"context"
	"sync"
	"time"
)

// A Signal tells one goroutine to look again. Raising it never blocks, and
// raising it twice is the same as once.
type Signal chan struct{}

// NewSignal returns a Signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise raises s.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits until s is raised or patience runs out, and reports whether ctx is
// still live. On a nil Signal it sleeps.
func (s Signal) Wait(ctx context.Context, patience time.Duration) bool {
	timer := time.NewTimer(patience)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-s:
	case <-timer.C:
	}
	return ctx.Err() == nil
}

// Sleep waits for d, and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// An Alarm raises its Signal at the earliest of the times that it was set for.
type Alarm struct {
	Signal
	mu    sync.Mutex
	at    time.Time // zero if it is not set
	timer *time.Timer
}

// NewAlarm returns an Alarm that is not set.
func NewAlarm() *Alarm {
	a := &Alarm{Signal: NewSignal()}
	a.timer = time.AfterFunc(time.Hour, func() {
		a.Clear()
		a.Raise()
	})
	a.timer.Stop()
	return a
}

// Set makes the Alarm ring after delay, unless it rings sooner. A negative delay means never.
func (a *Alarm) Set(delay time.Duration) {
	if delay == 0 {
		a.Raise()
	}
	if delay <= 0 {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if at := time.Now().Add(delay); a.at.IsZero() || at.Before(a.at) {
		a.at = at
		a.timer.Reset(delay)
	}
}

// Clear forgets the time that the Alarm was set for.
func (a *Alarm) Clear() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.at = time.Time{}
	a.timer.Stop()
}
