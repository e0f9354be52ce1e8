// Package lockmgr is a lock on Redis, usable without the rest of Settle.
//
// A lock is a lease: it is renewed while its holder lives, and ends by itself if
// the holder dies. Waiters are served in order of arrival, and wake on release.
//
// No lease can stop a holder that was frozen past its end. Its context is
// cancelled when it wakes, but a write may already be on its way. To refuse such
// writes, give the resource the fence, which rises with every acquisition.
package lockmgr

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/lease"
)

var (
	// ErrBusy means that others held the lock for as long as the caller would wait.
	ErrBusy = errors.New("the lock is busy")
	// ErrLost means that the lease ended before its holder released it.
	ErrLost = lease.ErrLost
)

// A Manager hands out locks. It is safe for concurrent use, and needs no closing.
type Manager struct {
	options
	rdb      redis.UniversalClient
	id       string
	channels string // the prefix of every Manager's channel
	channel  string
	tokens   atomic.Int64
	hub      *wake.Hub

	listening sync.Mutex // guards the next two
	listeners int
	unlisten  func()
	waiters   sync.Map // of wake.Signal, by token
}

// An Option configures a [Manager].
type Option func(*options)

type options struct {
	namespace string
	observe   func(Event)
}

// Namespace sets the prefix of every Redis key. The default is "settle".
func Namespace(namespace string) Option { return func(o *options) { o.namespace = namespace } }

// OnEvent calls hook once for each attempt to take a lock: when it has failed, or
// when the lock is released.
func OnEvent(hook func(Event)) Option { return func(o *options) { o.observe = hook } }

// An Event is the record of one attempt, from which to choose timeouts.
type Event struct {
	Name      string
	Contended bool // someone else had the lock, or was ahead
	Waited    time.Duration
	Held      time.Duration
	Err       error // nil, or one that matches ErrBusy or ErrLost, or the context's or Redis's
}

// New returns a Manager. It never closes rdb.
func New(rdb redis.UniversalClient, opts ...Option) *Manager {
	m := &Manager{rdb: rdb, id: rand.Text()[:16], hub: wake.NewHub(rdb)}
	for _, apply := range opts {
		apply(&m.options)
	}
	m.namespace = cmp.Or(m.namespace, keyspace.Default)
	m.channels = m.namespace + ":" + keyspace.Tag("locks") + ":"
	m.channel = m.channels + m.id
	return m
}

// A LockOption configures one acquisition.
type LockOption func(*lockOptions)

type lockOptions struct {
	wait, lease time.Duration
	fixed       bool
}

// Wait waits up to d for a busy lock. By default there is one try.
func Wait(d time.Duration) LockOption { return func(o *lockOptions) { o.wait = d } }

// Lease is how long a dead holder keeps the lock: 10s by default.
func Lease(d time.Duration) LockOption { return func(o *lockOptions) { o.lease = d } }

// NoRenewal makes the lock end with its first lease, even if the holder lives.
func NoRenewal() LockOption { return func(o *lockOptions) { o.fixed = true } }

// Do runs fn under the named lock, and releases it only after fn has returned or
// panicked. fn's context ends with ctx, or if the lease is lost; in that case Do's
// error matches [ErrLost], whatever fn returned.
func (m *Manager) Do(ctx context.Context, name string, fn func(ctx context.Context, fence int64) error, opts ...LockOption) (err error) {
	lock, err := m.Acquire(ctx, name, opts...)
	if err != nil {
		return err
	}
	defer func() {
		// If Redis cannot be told, the work was still done alone, and the lease runs out.
		if released := lock.Release(ctx); errors.Is(released, ErrLost) {
			err = errors.Join(err, released)
		}
	}()
	return fn(lock.Context(), lock.Fence())
}

func (m *Manager) report(e Event) {
	if m.observe != nil {
		m.observe(e)
	}
}
