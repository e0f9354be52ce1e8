package client

import (
	"context"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
)

// checkEvery is the longest that a purged key stays without a value while it is watched.
const checkEvery = time.Minute

// A namedKey is a key that watchers asked for by name. Its feed reads it from time
// to time, to have it built if it has no value and to keep it from expiring.
type namedKey struct {
	mailboxes map[*mailbox]struct{}
	version   int64 // the highest told
	check     *time.Timer
	checkAt   time.Time
}

func (n *namedKey) cancelCheck() {
	if n.check != nil {
		n.check.Stop()
		n.check = nil
	}
}

// tellNamed needs f.mu.
func (f *feed) tellNamed(notice *store.Notice) {
	if named := f.named[notice.Key]; named != nil && notice.Version > named.version {
		named.version = notice.Version
		for m := range named.mailboxes {
			m.put(notice)
		}
	}
}

func (f *feed) stateOf(key string, v *store.Value) *store.Notice {
	return &store.Notice{Notification: event.Notification{
		Aggregate: f.aggregate, Key: key, Version: v.Version, BuiltAt: v.BuiltAt, Absent: v.Absent,
	}}
}

// plan schedules the next check of a key that has this value, or none, for no
// sooner than least.
func (f *feed) plan(key string, v *store.Value, least time.Duration) {
	delay := least
	if v != nil {
		if delay = checkEvery; v.Life.Left != store.Never {
			delay = max(min(v.Life.Left-v.Life.Margin(), checkEvery), least)
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	named, at := f.named[key], time.Now().Add(delay)
	if named == nil || named.check != nil && named.checkAt.Before(at) {
		return
	}
	named.cancelCheck()
	named.checkAt, named.check = at, time.AfterFunc(delay, func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.named[key] == named {
			named.cancelCheck()
			f.overdue[key] = struct{}{}
			f.news.Raise()
		}
	})
}

// recheck has a named key checked at once.
func (c *Client) recheck(ref Ref) {
	c.mu.Lock()
	f := c.feeds[ref.Aggregate]
	c.mu.Unlock()
	if f != nil {
		f.plan(ref.Key, nil, 0)
	}
}

// checkOverdue checks a page of the named keys whose time has come.
func (f *feed) checkOverdue(ctx context.Context) error {
	const page = 100
	var keys []string
	f.mu.Lock()
	for key := range f.overdue {
		if len(keys) == page {
			f.news.Raise()
			break
		}
		keys = append(keys, key)
		delete(f.overdue, key)
	}
	f.mu.Unlock()
	if keys == nil {
		return nil
	}

	values, err := f.store.Peek(ctx, f.aggregate, keys)
	for i, key := range keys {
		v, least := values[i], slowPoll/2
		switch {
		case err != nil:
			v = nil
		case v == nil:
			_, err = f.store.Request(ctx, f.aggregate, key, store.Need{})
		default:
			f.mu.Lock()
			f.tellNamed(f.stateOf(key, v))
			f.mu.Unlock()
			if least = min(least, v.Life.TTL/10); v.Life.Ending() {
				err = f.store.Prolong(ctx, f.aggregate, key, v)
			}
		}
		f.plan(key, v, least)
	}
	return err
}
