// Package lease is the one lock implementation: the Lua that takes, renews and
// frees a lease in Redis, and the holder's own view of when it ends.
package lease

import (
	"context"
	_ "embed"
	"errors"
	"time"
)

// Lua is included at the top of every script that touches a lease.
//
//go:embed lease.lua
var Lua string

// Default is how long a lease lasts unless it is renewed.
const Default = 10 * time.Second

// Min is the shortest lease that leaves time to renew it.
const Min = 30 * time.Millisecond

// ErrLost is why a holder's context ends when its lease does.
var ErrLost = errors.New("the lease was lost")

// RenewEvery leaves room for one renewal to fail.
func RenewEvery(ttl time.Duration) time.Duration { return ttl / 3 }

// A Lease ends its holder's context no later than Redis ends the lease. It
// counts from when a request was sent, which is before Redis began to count.
type Lease struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	expiry *time.Timer
	ttl    time.Duration
}

// Hold starts the countdown of a lease that was asked for at sent.
func Hold(ctx context.Context, sent time.Time, ttl time.Duration) *Lease {
	l := &Lease{ttl: ttl}
	l.ctx, l.cancel = context.WithCancelCause(ctx)
	left := ttl - time.Since(sent)
	if left <= 0 {
		l.cancel(ErrLost)
	}
	l.expiry = time.AfterFunc(left, func() { l.cancel(ErrLost) })
	return l
}

// Context ends with the lease.
func (l *Lease) Context() context.Context { return l.ctx }

// Lost reports whether the lease ended by running out or being taken.
func (l *Lease) Lost() bool { return errors.Is(context.Cause(l.ctx), ErrLost) }

// Renewed records the answer to a renewal that was sent at sent.
func (l *Lease) Renewed(sent time.Time, owned bool) {
	if owned {
		l.expiry.Reset(l.ttl - time.Since(sent))
	} else {
		l.End(ErrLost)
	}
}

// End ends the context with cause, unless it has ended.
func (l *Lease) End(cause error) {
	l.expiry.Stop()
	l.cancel(cause)
}

// Keep calls renew on schedule until the lease ends. A failed call is retried
// for as long as the lease may still be held.
func (l *Lease) Keep(renew func(context.Context) (owned bool, err error)) {
	next := time.NewTimer(RenewEvery(l.ttl))
	defer next.Stop()
	for {
		select {
		case <-l.ctx.Done():
			return
		case <-next.C:
		}
		sent := time.Now()
		owned, err := renew(l.ctx)
		if err != nil {
			next.Reset(l.ttl / 20)
			continue
		}
		l.Renewed(sent, owned)
		next.Reset(RenewEvery(l.ttl) - time.Since(sent))
	}
}
