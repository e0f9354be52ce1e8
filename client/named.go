package client

import (
	"context"
	"fmt"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// checkEvery is the longest that a purged key stays without a value while it is watched.
const checkEvery = time.Minute

// A namedKey is a key that watchers asked for by name. Its tail reads it from time
// to time, to have it built if it has no value and to keep it from expiring or going dormant.
type namedKey struct {
	mailboxes map[*mailbox]struct{}
	version   int64 // the highest notified
	check     *time.Timer
	checkAt   time.Time
}

func (n *namedKey) cancelCheck() {
	if n.check != nil {
		n.check.Stop()
		n.check = nil
	}
}

// notifyNamed needs t.mu.
func (t *tail) notifyNamed(notice *values.Notice) {
	if named := t.named[notice.Key]; named != nil && notice.Version > named.version {
		named.version = notice.Version
		for m := range named.mailboxes {
			m.put(notice)
		}
	}
}

func (t *tail) stateOf(key string, v *values.Value) *values.Notice {
	return &values.Notice{Notification: event.Notification{
		Aggregate: t.aggregate, Key: key, Version: v.Version, BuiltAt: v.BuiltAt, Absent: v.Absent,
	}}
}

// plan schedules the next check of a key that has this value, or none, for no
// sooner than least.
func (t *tail) plan(key string, v *values.Value, least time.Duration) {
	delay := least
	if v != nil {
		delay = checkEvery
		if v.Life.Left != store.Never {
			delay = max(min(v.Life.Left-v.Life.Margin(), checkEvery), least)
		}
		if v.IsUnnoted {
			delay = least
		} else if after := v.Proof.DormantAfter; after != 0 {
			delay = max(min(delay, state.NoteReadsEvery(after).Duration()), least)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	named, at := t.named[key], time.Now().Add(delay)
	if named == nil || named.check != nil && named.checkAt.Before(at) {
		return
	}
	named.cancelCheck()
	named.checkAt, named.check = at, time.AfterFunc(delay, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.named[key] == named {
			named.cancelCheck()
			t.overdue[key] = struct{}{}
			t.news.Raise()
		}
	})
}

// recheck has a named key checked at once.
func (c *Client) recheck(ref Ref) {
	c.mu.Lock()
	t := c.tails[ref.Aggregate]
	c.mu.Unlock()
	if t != nil {
		t.plan(ref.Key, nil, 0)
	}
}

// askFor has a key built, or ends its watches if a worker has found that it never can be.
func (t *tail) askFor(ctx context.Context, key string) error {
	answer, err := queue.Of(t.store, t.aggregate).Request(ctx, key, queue.Need{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if named := t.named[key]; named != nil && answer.Status == queue.RequestInvalid {
		for m := range named.mailboxes {
			m.refuse(fmt.Errorf("%s/%s: %w", t.aggregate, key, errorOf(queue.Unfit, answer)))
		}
	}
	return err
}

// checkOverdue checks a page of the named keys whose time has come.
func (t *tail) checkOverdue(ctx context.Context) error {
	const page = 100
	var keys []string
	t.mu.Lock()
	for key := range t.overdue {
		if len(keys) == page {
			t.news.Raise()
			break
		}
		keys = append(keys, key)
		delete(t.overdue, key)
	}
	t.mu.Unlock()
	if keys == nil {
		return nil
	}

	var unnoted []string
	found, err := values.Peek(ctx, t.store, t.aggregate, keys)
	for i, key := range keys {
		v, least := found[i], slowPoll/2
		switch {
		case err != nil:
			v = nil
		case v == nil:
			err = t.askFor(ctx, key)
		default:
			if v.IsUnnoted {
				unnoted, v.IsUnnoted = append(unnoted, key), false
			}
			if v.IsDormant { // it may be of any age, and a rebuild that changes nothing sends no notice
				v = nil
				break
			}
			t.mu.Lock()
			t.notifyNamed(t.stateOf(key, v))
			t.mu.Unlock()
			least = min(least, v.Life.TTL/10)
			if v.Life.Ending() {
				err = queue.Of(t.store, t.aggregate).Prolong(ctx, key, v)
			}
		}
		t.plan(key, v, least)
	}
	if err == nil && unnoted != nil {
		err = queue.Of(t.store, t.aggregate).NoteReads(ctx, unnoted)
	}
	return err
}
