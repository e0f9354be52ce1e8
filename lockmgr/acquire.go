package lockmgr

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

const (
	// askEvery is the timer behind Pub/Sub, and how a waiter shows that it lives.
	askEvery = 500 * time.Millisecond
	// patience is how long a silent waiter keeps its place, and so holds up the rest.
	patience = 4 * askEvery
)

// Acquire takes the named lock, or returns an error matching [ErrBusy]. The caller
// must call [Lock.Release], even after ctx has ended. Prefer [Manager.Do].
func (m *Manager) Acquire(ctx context.Context, name string, opts ...LockOption) (*Lock, error) {
	o := lockOptions{lease: lease.Default}
	for _, apply := range opts {
		apply(&o)
	}
	if o.lease < lease.Shortest {
		return nil, fmt.Errorf("%w: a lease of %v is too short; the least is %v", event.ErrInvalid, o.lease, lease.Shortest)
	}
	if err := keyspace.CheckNamespace(m.namespace); err != nil {
		return nil, err
	}
	prefix := m.namespace + ":" + keyspace.Tag("lock", name)
	l := &Lock{
		manager: m, event: Event{Name: name}, token: m.id + ":" + strconv.FormatInt(m.tokens.Add(1), 36),
		keys: []string{prefix, prefix + ":fence", prefix + ":queue", prefix + ":patience"},
	}

	began := time.Now()
	sent, err := l.acquire(ctx, o, began.Add(o.wait))
	l.acquired = time.Now()
	l.event.Waited = l.acquired.Sub(began)
	if err != nil {
		l.event.Err = fmt.Errorf("lock %q: %w", name, err)
		m.report(l.event)
		return nil, l.event.Err
	}
	l.hold(ctx, o, sent)
	if l.lease.Lost() {
		return nil, l.Release(ctx) // the reply took longer than the lease
	}
	return l, nil
}

// acquire returns when the request that took the lock was sent.
func (l *Lock) acquire(ctx context.Context, o lockOptions, deadline time.Time) (sent time.Time, err error) {
	var turn wake.Signal
	var keepsPlace time.Duration
	if o.wait > 0 {
		keepsPlace = patience
		// Joining an open subscription is free; opening one waits until the lock proves busy.
		if l.manager.hub.IsSubscribed(l.manager.channel) {
			turn = wake.NewSignal()
			defer l.manager.listen(l.token, turn)()
		}
	}
	for err == nil {
		sent = time.Now()
		var reply script.Reply
		if reply, err = acquireScript.Run(ctx, l.manager.rdb, l.keys, l.token, o.lease.Milliseconds(), keepsPlace.Milliseconds()); err != nil {
			break
		}
		l.fence = reply.Int()
		if l.fence > 0 {
			return sent, nil
		}

		l.event.Contended = true
		switch left := time.Until(deadline); {
		case o.wait <= 0:
			return sent, ErrBusy
		case left <= 0:
			err = ErrBusy
		case turn == nil: // ask again at once: our turn may have come before we listened
			turn = wake.NewSignal()
			defer l.manager.listen(l.token, turn)()
		default:
			if busy := reply.Int(); busy > 0 {
				left = min(left, time.Duration(busy+1)*time.Millisecond) // the holder may be dead
			}
			turn.Wait(ctx, min(left, askEvery))
			err = context.Cause(ctx)
		}
	}
	// Give up our place, or the lock if only the reply was lost.
	_, _ = l.release(ctx)
	return sent, err
}

// listen subscribes to the Manager's own channel while it has waiters. A release
// names the one waiter whose turn it is, so the others sleep on.
func (m *Manager) listen(token string, turn wake.Signal) (stop func()) {
	m.waiters.Store(token, turn)
	m.listening.Lock()
	defer m.listening.Unlock()
	m.listeners++
	if m.listeners == 1 {
		m.unlisten = m.hub.Listen(m.channel, m.heard)
	}
	return func() {
		m.waiters.Delete(token)
		m.listening.Lock()
		defer m.listening.Unlock()
		m.listeners--
		if m.listeners == 0 {
			m.unlisten()
		}
	}
}

func (m *Manager) heard(token string) {
	if turn, ok := m.waiters.Load(token); ok {
		turn.(wake.Signal).Raise()
	} else if token == "" {
		for _, turn := range m.waiters.Range {
			turn.(wake.Signal).Raise()
		}
	}
}
