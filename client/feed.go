package client

import (
	"context"
	"sync"

	"github.com/settle/settle/internal/flight"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

// A feed reads one aggregate's rebuilt stream for all the process's watchers. It
// runs for as long as it has any.
type feed struct {
	store     *store.Store
	aggregate string
	users     int // guarded by Client.mu
	stop      context.CancelFunc
	news      wake.Signal
	started   chan struct{}
	err       error // why it could not start

	mu      sync.Mutex
	cursor  store.ID
	whole   map[*mailbox]struct{}
	named   map[string]*namedKey
	overdue map[string]struct{} // named keys to check
}

// follow puts the aggregate's notifications in the watcher's mailbox: those of
// keys, after their present state, or with no keys all that come after live.
func (w *watcher) follow(ctx context.Context, aggregate string, keys []string) (live store.ID, err error) {
	c := w.client
	f := c.openFeed(aggregate)
	w.leave = append(w.leave, func() {
		f.remove(w.mailbox, keys)
		c.closeFeed(f)
	})
	select {
	case <-ctx.Done():
		return live, ctx.Err()
	case <-f.started:
	}
	if f.err != nil {
		return live, f.err
	}
	// Join first and read the state second, so that nothing falls between them.
	if live = f.add(w.mailbox, keys); keys == nil {
		return live, nil
	}
	var values []*store.Value
	flight.Aside(func() { values, err = c.store.Peek(ctx, aggregate, keys) })
	for i := 0; i < len(keys) && err == nil; i++ {
		if values[i] != nil {
			w.mailbox.put(f.stateOf(keys[i], values[i]))
		}
		f.plan(keys[i], values[i], 0)
	}
	return live, err
}

func (c *Client) openFeed(aggregate string) *feed {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := c.feeds[aggregate]
	if f == nil {
		ctx, stop := context.WithCancel(context.Background())
		f = &feed{
			store: c.store, aggregate: aggregate, stop: stop, news: wake.NewSignal(), started: make(chan struct{}),
			whole: map[*mailbox]struct{}{}, named: map[string]*namedKey{}, overdue: map[string]struct{}{},
		}
		c.feeds[aggregate] = f
		go c.runFeed(ctx, f)
	}
	f.users++
	return f
}

func (c *Client) closeFeed(f *feed) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f.users--; f.users == 0 {
		f.stop()
		c.dropFeedLocked(f)
	}
}

func (c *Client) dropFeedLocked(f *feed) {
	if c.feeds[f.aggregate] == f {
		delete(c.feeds, f.aggregate)
	}
}

func (c *Client) runFeed(ctx context.Context, f *feed) {
	defer c.hub.Listen(c.store.DoneChannel(f.aggregate), func(string) { f.news.Raise() })()
	if f.cursor, f.err = c.store.LastNotice(ctx, f.aggregate); f.err != nil {
		c.mu.Lock()
		c.dropFeedLocked(f) // so that the next watcher tries afresh
		c.mu.Unlock()
	}
	close(f.started)
	for poll := slowPoll; f.err == nil && f.news.Wait(ctx, poll); {
		poll = slowPoll
		if f.catchUp(ctx) != nil || f.checkOverdue(ctx) != nil {
			poll = slowPoll / 4
		}
	}
}

// catchUp hands on one page of notifications.
func (f *feed) catchUp(ctx context.Context) error {
	notices, gap, err := f.store.Notices(ctx, f.aggregate, f.cursor)
	if err != nil {
		return err
	}
	if gap {
		return f.skipGap(ctx)
	}
	if len(notices) >= store.MaxBatch {
		f.news.Raise()
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, notice := range notices {
		f.cursor = notice.ID
		for m := range f.whole {
			m.put(&notice)
		}
		f.tellNamed(&notice)
	}
	return nil
}

// skipGap goes on from the stream's end. Named keys are read again; the watchers
// of the whole aggregate can only be told.
func (f *feed) skipGap(ctx context.Context) error {
	last, err := f.store.LastNotice(ctx, f.aggregate)
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cursor = last
	for m := range f.whole {
		m.reset(f.aggregate, last)
	}
	for key := range f.named {
		f.overdue[key] = struct{}{}
	}
	return nil
}

func (f *feed) add(m *mailbox, keys []string) (live store.ID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if keys == nil {
		f.whole[m] = struct{}{}
	}
	for _, key := range keys {
		if f.named[key] == nil {
			f.named[key] = &namedKey{mailboxes: map[*mailbox]struct{}{}}
		}
		f.named[key].mailboxes[m] = struct{}{}
	}
	return f.cursor
}

func (f *feed) remove(m *mailbox, keys []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.whole, m)
	for _, key := range keys {
		if named := f.named[key]; named != nil {
			if delete(named.mailboxes, m); len(named.mailboxes) == 0 {
				named.cancelCheck()
				delete(f.named, key)
				delete(f.overdue, key)
			}
		}
	}
}
