package lockmgr

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/settle/settle/internal/store/lease"
)

// releaseTimeout bounds a release, which must not depend on the caller's context.
const releaseTimeout = 2 * time.Second

// A Lock is one acquisition.
type Lock struct {
	manager  *Manager
	keys     []string
	token    string
	fence    int64
	acquired time.Time
	lease    *lease.Lease
	event    Event
	released sync.Once
}

// hold starts the countdown and the renewals. They go on after ctx ends: the
// holder is not done until it releases.
func (l *Lock) hold(ctx context.Context, o lockOptions, sent time.Time) {
	l.lease = lease.Hold(ctx, sent, o.lease.Truncate(time.Millisecond))
	if !o.fixed {
		l.lease.Keep(func(ctx context.Context) (bool, error) {
			reply, err := renewScript.Run(ctx, l.manager.rdb, l.keys, l.token, o.lease.Milliseconds())
			return reply.Bool(), err
		})
	}
}

// Fence returns a number higher than that of every earlier acquisition of the name.
func (l *Lock) Fence() int64 { return l.fence }

// Context ends with the context given to Acquire, on release, and when the lease
// is lost. In the last case its cause is [ErrLost].
func (l *Lock) Context() context.Context { return l.lease.Context() }

// Release frees the lock, even if ctx has ended. Its error matches [ErrLost] if
// the lease had ended already. Further calls do nothing, and return the same.
func (l *Lock) Release(ctx context.Context) error {
	l.released.Do(func() {
		l.event.Held = time.Since(l.acquired)
		lost := l.lease.Lost()
		l.lease.End(nil)
		owned, err := l.release(ctx)
		if lost || err == nil && !owned {
			err = ErrLost
		}
		if err != nil {
			l.event.Err = fmt.Errorf("lock %q: %w", l.event.Name, err)
		}
		l.manager.report(l.event)
	})
	return l.event.Err
}

func (l *Lock) release(ctx context.Context) (owned bool, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), releaseTimeout)
	defer cancel()
	reply, err := releaseScript.Run(ctx, l.manager.rdb, l.keys, l.token, l.fence, l.manager.channels)
	return reply.Bool(), err
}
