// Package lease is the one lock implementation: the Lua that takes, renews and
// frees a lease in Redis, and the holder's own view of when it ends.
package lease

import (
	"context"
	"embed"
	"errors"
	"sync"
	"time"
)

// Lua has the module "lease", for every script that touches one.
//
//go:embed lease.lua
var Lua embed.FS

// Default is how long a lease lasts unless it is renewed.
const Default = 10 * time.Second

// Shortest is the least lease that leaves time to renew it.
const Shortest = 30 * time.Millisecond

// ErrLost is why a holder's context ends when its lease does.
var ErrLost = errors.New("the lease was lost")

// RenewEvery leaves room for one renewal to fail.
func RenewEvery(ttl time.Duration) time.Duration { return ttl / 3 }

// A Lease ends its holder's context no later than Redis ends the lease. It
// counts from when a request was sent, which is before Redis began to count.
type Lease struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	ttl    time.Duration

	mu       sync.Mutex
	deadline time.Time
	expiry   *time.Timer
	renewal  *time.Timer // set by Keep
	ended    bool
	lost     bool
}

// Hold starts the countdown of a lease that was asked for at sent.
func Hold(ctx context.Context, sent time.Time, ttl time.Duration) *Lease {
	l := &Lease{ttl: ttl, deadline: sent.Add(ttl)}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.expiry = time.AfterFunc(time.Until(l.deadline), func() { l.End(ErrLost) })
	if time.Until(l.deadline) <= 0 {
		l.end(ErrLost)
	}
	return l
}

// Context ends with the lease, or with the context given to Hold.
func (l *Lease) Context() context.Context { return l.ctx }

// Lost reports whether the lease has run out or been taken.
func (l *Lease) Lost() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost || !l.ended && time.Now().After(l.deadline)
}

// Renewed records the answer to a renewal that was sent at sent.
func (l *Lease) Renewed(sent time.Time, owned bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !owned {
		l.end(ErrLost)
	} else if !l.ended {
		l.deadline = sent.Add(l.ttl)
		l.expiry.Reset(time.Until(l.deadline))
	}
}

// End stops the countdown and the renewals, and ends the context with cause.
func (l *Lease) End(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(cause)
}

func (l *Lease) end(cause error) {
	if l.ended {
		return
	}
	l.ended, l.lost = true, errors.Is(cause, ErrLost)
	l.expiry.Stop()
	if l.renewal != nil {
		l.renewal.Stop()
	}
	l.cancel(cause)
}

// Keep has renew called on schedule until the lease ends, even after the holder's
// own context has. A failed call is retried for as long as the lease may be held.
func (l *Lease) Keep(renew func(context.Context) (owned bool, err error)) {
	every := RenewEvery(l.ttl)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return
	}
	began := l.deadline.Add(-l.ttl)
	l.renewal = time.AfterFunc(time.Until(began.Add(every)), func() {
		sent := time.Now()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(l.ctx), every)
		defer cancel()
		next := sent.Add(every)
		if owned, err := renew(ctx); err == nil {
			l.Renewed(sent, owned)
		} else {
			next = time.Now().Add(every / 4)
		}
		l.mu.Lock()
		defer l.mu.Unlock()
		if !l.ended {
			l.renewal.Reset(time.Until(next))
		}
	})
}
