package client

import (
	"context"
	"fmt"
	"iter"

	"github.com/settle/settle/event"
)

// MaxWatchKeys is the most keys that one call of [Client.WatchKeys] takes.
const MaxWatchKeys = 256

// An Update is a key's new version or, from [Client.Watch], a reset.
type Update struct {
	event.Notification

	// Data and ContentType are set with [WithValues]. Watchers share Data, so do not change it.
	Data        []byte
	ContentType string

	// Cursor is what to give [Resume] to go on after this update. That of
	// [Client.WatchKeys] moves on with the last of the updates that are waiting.
	Cursor string
	// Reset says that updates were missed. Read again whatever you show of the aggregate.
	Reset bool
	// Standing is set only with [WithStandings]. Such an update has no version and no cursor.
	Standing *Standing
}

// A Standing says that what is watched of an aggregate has become unproved, or is proved again.
type Standing struct {
	Doubt *Doubt // nil once it is proved
	IsKey bool   // it is about the update's key alone. A key is unproved while either it or its aggregate is
}

// A WatchOption configures a watch.
type WatchOption func(*watchOptions)

type watchOptions struct {
	values    bool
	standings bool
	prefix    string
	resume    string
	held      map[Ref]int64
	ready     func(cursor string)
}

// WithValues delivers each version with its value, which the process fetches once
// for all its watchers. Only a key's newest value is stored, so a watcher that is behind
// skips the versions before it.
func WithValues() WatchOption { return func(o *watchOptions) { o.values = true } }

// WithStandings also yields an update whenever values become unproved, or are proved again. Those that
// are unproved at the start come before [OnReady].
func WithStandings() WatchOption { return func(o *watchOptions) { o.standings = true } }

// WithPrefix limits [Client.Watch] to the keys that begin with prefix.
func WithPrefix(prefix string) WatchOption { return func(o *watchOptions) { o.prefix = prefix } }

// Holding tells [Client.WatchKeys] the versions that the caller has already. It
// yields only later ones.
func Holding(versions map[Ref]int64) WatchOption { return func(o *watchOptions) { o.held = versions } }

// Resume starts a watch after an update's cursor, from any process. If that is too
// old, or is no cursor, the first update of [Client.Watch] is a reset.
//
// [Client.WatchKeys] leaves out the keys that have not changed since. Its cursors
// never grow old, but one for another list of keys is ignored.
func Resume(cursor string) WatchOption { return func(o *watchOptions) { o.resume = cursor } }

// OnReady calls ready before the first update, once no later change can be missed,
// with the cursor that the watch starts from.
func OnReady(ready func(cursor string)) WatchOption { return func(o *watchOptions) { o.ready = ready } }

// Watch yields the new versions of an aggregate's keys, until ctx ends or the loop
// breaks. It yields an error only if it cannot start; later it waits out an
// unreachable Redis, and catches up.
//
// A slow loop holds up nobody. It skips to each key's newest version or, when it
// is behind on more than a thousand keys, gets a reset.
func (c *Client) Watch(ctx context.Context, aggregate string, opts ...WatchOption) iter.Seq2[Update, error] {
	return c.watch(ctx, opts, func(w *watcher) error {
		if err := c.check(ctx, Ref{Aggregate: aggregate, Key: w.prefix}); err != nil {
			return err
		}
		live, err := w.follow(ctx, aggregate, nil)
		if err != nil {
			return err
		}
		if w.resume == "" {
			return w.begin(live.String())
		}
		return w.replay(ctx, aggregate, live)
	})
}

// WatchKeys yields the state of each key, and then its new versions, as
// [Client.Watch] does. A key that has no value is built, and none expires while it
// is watched. There are no resets: each key always ends on its newest version.
//
// A key whose rebuilds fail yields nothing until one succeeds; [Client.Get] says why. One that
// the aggregate refuses ends the watch with [event.ErrInvalid].
func (c *Client) WatchKeys(ctx context.Context, refs []Ref, opts ...WatchOption) iter.Seq2[Update, error] {
	return c.watch(ctx, opts, func(w *watcher) error {
		if len(refs) == 0 || len(refs) > MaxWatchKeys {
			return fmt.Errorf("%w: a watch takes 1 to %d keys, not %d", event.ErrInvalid, MaxWatchKeys, len(refs))
		}
		if w.prefix != "" {
			return fmt.Errorf("%w: a watch of named keys takes no prefix", event.ErrInvalid)
		}
		keys := map[string][]string{}
		w.versions = make(map[Ref]int64, len(refs))
		for _, ref := range refs {
			if err := c.check(ctx, ref); err != nil {
				return err
			}
			if _, twice := w.versions[ref]; !twice {
				keys[ref.Aggregate], w.versions[ref] = append(keys[ref.Aggregate], ref.Key), w.held[ref]
			}
		}
		w.bookmark = newBookmark(refs)
		w.bookmark.restore(w.resume, w.versions)
		for aggregate, keys := range keys {
			if _, err := w.follow(ctx, aggregate, keys); err != nil {
				return err
			}
		}
		return w.begin("")
	})
}
