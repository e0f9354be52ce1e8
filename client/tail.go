package client

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// A tail reads one aggregate's rebuilt stream for all the process's watchers. It
// runs for as long as it has any.
type tail struct {
	store     *store.Store
	aggregate string
	users     int // guarded by Client.mu
	stop      context.CancelFunc
	news      wake.Signal
	started   chan struct{}
	err       error // why it could not start

	// Only the tail's own goroutine touches these.
	proof *store.Proof // the last
	noted time.Time    // when it last said which prefixes are watched

	mu       sync.Mutex
	doubts   *doubts               // nil while there are none
	doubting map[*mailbox]struct{} // those who want to know
	cursor   state.ID
	whole    map[*mailbox]string // the prefix of the keys that each wants
	named    map[string]*namedKey
	overdue  map[string]struct{} // named keys to check
}

// follow puts the aggregate's notifications in the watcher's mailbox: those of
// keys, after their present state, or with no keys all that come after live.
func (w *watcher) follow(ctx context.Context, aggregate string, keys []string) (live state.ID, err error) {
	c := w.client
	t := c.openTail(aggregate)
	w.leave = append(w.leave, func() {
		t.remove(w.mailbox, keys)
		c.closeTail(t)
	})
	select {
	case <-ctx.Done():
		return live, ctx.Err()
	case <-t.started:
	}
	if t.err != nil {
		return live, t.err
	}
	// Join first and read the state second, so that nothing falls between them.
	live = t.add(w.mailbox, keys, w.watchOptions)
	if keys == nil {
		flight.Aside(func() { err = t.noteWatches(ctx, []string{w.prefix}) })
		return live, err
	}
	var found []*values.Value
	flight.Aside(func() { found, err = values.Peek(ctx, c.store, aggregate, keys) })
	for i := 0; i < len(keys) && err == nil; i++ {
		switch held := w.versions[Ref{aggregate, keys[i]}]; {
		case found[i] == nil || found[i].Version <= held:
		case found[i].IsDormant:
			t.notifyOnceAwake(keys[i])
		default:
			w.mailbox.put(t.stateOf(keys[i], found[i]))
		}
		t.plan(keys[i], found[i], 0)
	}
	return live, err
}

func (c *Client) openTail(aggregate string) *tail {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tails[aggregate]
	if t == nil {
		ctx, stop := context.WithCancel(context.Background())
		t = &tail{
			store: c.store, aggregate: aggregate, stop: stop, news: wake.NewSignal(), started: make(chan struct{}),
			whole: map[*mailbox]string{}, named: map[string]*namedKey{}, overdue: map[string]struct{}{},
			doubting: map[*mailbox]struct{}{},
		}
		c.tails[aggregate] = t
		go c.runTail(ctx, t)
	}
	t.users++
	return t
}

func (c *Client) closeTail(t *tail) {
	c.mu.Lock()
	defer c.mu.Unlock()
	t.users--
	if t.users == 0 {
		t.stop()
		c.dropTailLocked(t)
	}
}

func (c *Client) dropTailLocked(t *tail) {
	if c.tails[t.aggregate] == t {
		delete(c.tails, t.aggregate)
	}
}

func (c *Client) runTail(ctx context.Context, t *tail) {
	defer c.hub.Listen(c.store.Keys(t.aggregate).Done(), func(string) { t.news.Raise() })()
	if t.cursor, t.err = values.LastNotice(ctx, c.store, t.aggregate); t.err != nil {
		c.mu.Lock()
		c.dropTailLocked(t) // so that the next watcher tries afresh
		c.mu.Unlock()
	}
	if t.err == nil {
		t.checkProof(ctx)
	}
	close(t.started)
	poll, checked := t.pace(), time.Now()
	for t.err == nil && t.news.Wait(ctx, poll) {
		poll = t.pace()
		if t.catchUp(ctx) != nil || t.checkOverdue(ctx) != nil {
			poll = min(poll, slowPoll/4)
		}
		if time.Since(checked) >= t.pace()/2 {
			t.checkProof(ctx)
			t.keepPrefixesAwake(ctx)
			checked = time.Now()
		}
	}
}

// pace is how often the tail looks with no news.
func (t *tail) pace() time.Duration {
	if t.proof == nil {
		return slowPoll
	}
	return min(state.Pace(t.proof.MaxLag).Duration(), slowPoll)
}

// catchUp hands on one page of notifications.
func (t *tail) catchUp(ctx context.Context) error {
	notices, gap, err := values.Notices(ctx, t.store, t.aggregate, t.cursor)
	if err != nil {
		return err
	}
	if gap {
		return t.skipGap(ctx)
	}
	if len(notices) >= store.MaxBatch {
		t.news.Raise()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, notice := range notices {
		t.cursor = notice.ID
		for m, prefix := range t.whole {
			// Sifted here, so that a burst under another prefix cannot overflow the mailbox.
			if strings.HasPrefix(notice.Key, prefix) {
				m.put(&notice)
			}
		}
		t.notifyNamed(&notice)
	}
	return nil
}

// skipGap goes on from the stream's end. Named keys are read again; the watchers
// of the whole aggregate can only be told.
func (t *tail) skipGap(ctx context.Context) error {
	last, err := values.LastNotice(ctx, t.store, t.aggregate)
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cursor = last
	for m := range t.whole {
		m.reset(t.aggregate, last)
	}
	for key := range t.named {
		t.overdue[key] = struct{}{}
	}
	return nil
}

func (t *tail) add(m *mailbox, keys []string, o watchOptions) (live state.ID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if keys == nil {
		t.whole[m] = o.prefix
	}
	if o.standings {
		t.doubting[m] = struct{}{}
	}
	if o.standings && t.doubts != nil {
		m.putDoubts(t.aggregate, t.doubts)
	}
	for _, key := range keys {
		if t.named[key] == nil {
			t.named[key] = &namedKey{mailboxes: map[*mailbox]struct{}{}}
		}
		t.named[key].mailboxes[m] = struct{}{}
	}
	return t.cursor
}

func (t *tail) remove(m *mailbox, keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.whole, m)
	delete(t.doubting, m)
	for _, key := range keys {
		if named := t.named[key]; named != nil {
			delete(named.mailboxes, m)
			if len(named.mailboxes) == 0 {
				named.cancelCheck()
				delete(t.named, key)
				delete(t.overdue, key)
			}
		}
	}
}
