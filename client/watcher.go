package client

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/values"
)

// A watcher is one loop over a watch.
type watcher struct {
	watchOptions
	client   *Client
	yield    func(Update, error) bool
	mailbox  *mailbox
	versions map[Ref]int64           // of named keys, as last yielded
	bookmark *bookmark               // of named keys
	cursor   state.ID                // of a whole aggregate: all up to here has been yielded
	ahead    map[string]int64        // and these versions, whose notices are yet to come
	told     map[subject]state.Cause // the doubts that have been yielded
	leave    []func()
}

var errLoopBroke = errors.New("the loop broke")

func (c *Client) watch(ctx context.Context, opts []WatchOption, start func(*watcher) error) iter.Seq2[Update, error] {
	return func(yield func(Update, error) bool) {
		w := &watcher{client: c, yield: yield, mailbox: newMailbox(), ahead: map[string]int64{}, told: map[subject]state.Cause{}}
		for _, apply := range opts {
			apply(&w.watchOptions)
		}
		defer func() {
			for _, leave := range w.leave {
				leave()
			}
		}()
		if err := start(w); err != nil {
			if !errors.Is(err, errLoopBroke) && ctx.Err() == nil {
				yield(Update{}, err)
			}
			return
		}
		for {
			if letter, ok := w.mailbox.take(ctx); !ok || !w.deliver(ctx, letter) {
				return
			}
		}
	}
}

// begin first yields the doubts that there are already, so that nothing seems proved in between.
func (w *watcher) begin(cursor string) error {
	for aggregate, d := range w.mailbox.takeDoubts() {
		if !w.deliverDoubts(aggregate, d) {
			return errLoopBroke
		}
	}
	if w.ready != nil {
		w.ready(cursor)
	}
	return nil
}

// deliver yields a letter unless it is old news, and reports whether to go on.
func (w *watcher) deliver(ctx context.Context, l letter) bool {
	if l.refusal != nil {
		w.yield(Update{}, l.refusal)
		return false
	}
	if l.isStanding {
		return w.deliverDoubts(l.notice.Aggregate, l.doubts)
	}
	update, ref := Update{Notification: l.notice.Notification, Reset: l.reset}, Ref{l.notice.Aggregate, l.notice.Key}
	if w.versions == nil {
		if !l.reset && !w.cursor.Before(l.notice.ID) {
			return true
		}
		w.cursor, update.Cursor = l.notice.ID, l.notice.ID.String()
		if w.wasSentAhead(l) {
			return true
		}
	} else if update.Version <= w.versions[ref] {
		return true
	}

	if w.values && !l.reset {
		value, ok := w.client.fetch(ctx, ref, update.Version)
		switch {
		case !ok:
			return false
		case value != nil:
			// It may be newer than the notification, and goes out as what it is. To wait
			// for its own would starve the watcher of a key that changes all the time.
			if value.Version > update.Version && w.versions == nil {
				w.ahead[ref.Key] = value.Version
			}
			update.Version, update.BuiltAt, update.Absent = value.Version, value.BuiltAt, value.Absent
			update.Data, update.ContentType = value.Data, value.ContentType
		case w.versions != nil:
			w.client.recheck(ref) // it is gone already; have it built again
			return true
		default:
			update = Update{Notification: event.Notification{Aggregate: ref.Aggregate}, Cursor: update.Cursor, Reset: true}
		}
	}
	if w.versions != nil {
		w.versions[ref] = update.Version
		// A cursor lists every key, so a burst is not worth one for each update.
		if w.mailbox.isEmpty() {
			w.bookmark.move(w.versions)
		}
		update.Cursor = w.bookmark.cursor
	}
	return w.yield(update, nil)
}

// wasSentAhead reports whether the letter's version, or a later one, has gone out
// with an earlier notice. It forgets a version once its notice has come, or never will.
func (w *watcher) wasSentAhead(l letter) bool {
	if l.reset {
		clear(w.ahead)
		return false
	}
	sent := w.ahead[l.notice.Key]
	if l.notice.Version >= sent {
		delete(w.ahead, l.notice.Key)
	}
	return l.notice.Version <= sent
}

type fetchKey struct {
	Ref
	version int64
}

var errGone = errors.New("the value is gone")

// fetch returns that version of a value or a later one, or nil if it has none.
func (c *Client) fetch(ctx context.Context, ref Ref, version int64) (value *values.Value, ok bool) {
	if kept := c.shared.recall(ref); kept != nil && kept.Version >= version {
		return kept, true
	}
	for {
		value, err := c.fetching.Do(ctx, fetchKey{ref, version}, func(ctx context.Context) (*values.Value, error) {
			value, err := values.Get(ctx, c.store, ref.Aggregate, ref.Key)
			if err == nil && (value == nil || value.Version < version) {
				return nil, errGone
			}
			if err == nil && c.shared != nil { // however small, for the other watchers
				c.shared.kept.Set(ref, Kept{value})
			}
			return value, err
		})
		if err == nil || errors.Is(err, errGone) {
			return value, true
		}
		if !wake.Sleep(ctx, 250*time.Millisecond) {
			return nil, false
		}
	}
}
