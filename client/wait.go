package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/internal/flight"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

const (
	// slowPoll is the timer behind the done channel. It is also how long a read
	// waits for a worker that may just be starting.
	slowPoll = time.Second
)

// waits holds one aggregate's waiting readers: one wait for each key.
type waits struct {
	users    int // guarded by Client.mu
	unlisten func()
	roll     flight.Group[struct{}, bool]

	mu   sync.Mutex
	keys map[string]*wait
}

// A wait is one goroutine that asks Redis on behalf of all readers of a key.
type wait struct {
	news    wake.Signal
	cancel  context.CancelFunc
	waiters map[*waiter]struct{}
	missing bool // by the last answer, so that one more plain miss is no news
}

func (c *Client) await(ctx context.Context, ref Ref, n need) (*store.Value, error) {
	me := &waiter{fresh: n.fresh, done: make(chan struct{})}
	if n.receipt != "" {
		id, ours, err := store.OpenReceipt(n.receipt, ref.Aggregate, ref.Key)
		if err != nil {
			return nil, err
		}
		if me.event = !ours; ours {
			me.after = id
		}
	}
	ws := c.openWaits(ref.Aggregate)
	defer c.closeWaits(ref.Aggregate, ws)

	ws.mu.Lock()
	w := ws.keys[ref.Key]
	if w == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		w = &wait{news: wake.NewSignal(), cancel: cancel, waiters: map[*waiter]struct{}{}}
		ws.keys[ref.Key] = w
		go c.serve(shared, ref, ws, w)
	} else if n != (need{}) || !w.missing {
		w.news.Raise()
	}
	w.waiters[me] = struct{}{}
	ws.mu.Unlock()

	select {
	case <-me.done:
		return me.value, me.err
	case <-ctx.Done():
		ws.leave(ref.Key, w, me)
		return nil, fmt.Errorf("waiting for the rebuild: %w", context.Cause(ctx))
	}
}

func (c *Client) openWaits(aggregate string) *waits {
	c.mu.Lock()
	defer c.mu.Unlock()
	ws := c.waits[aggregate]
	if ws == nil {
		ws = &waits{keys: map[string]*wait{}}
		ws.unlisten = c.hub.Listen(c.store.DoneChannel(aggregate), ws.heard)
		c.waits[aggregate] = ws
	}
	ws.users++
	return ws
}

func (c *Client) closeWaits(aggregate string, ws *waits) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if ws.users--; ws.users == 0 {
		delete(c.waits, aggregate)
		ws.unlisten()
	}
}

func (ws *waits) heard(message string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	keys := slices.Values(store.DoneKeys(message))
	if message == "" {
		keys = maps.Keys(ws.keys)
	}
	for key := range keys {
		if w := ws.keys[key]; w != nil {
			w.news.Raise()
		}
	}
}

// leave ends the wait with its last waiter.
func (ws *waits) leave(key string, w *wait, me *waiter) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if delete(w.waiters, me); len(w.waiters) == 0 && ws.keys[key] == w {
		delete(ws.keys, key)
		w.cancel()
	}
}

// serve asks Redis whenever there is news, and answers the waiters that it can.
func (c *Client) serve(ctx context.Context, ref Ref, ws *waits, w *wait) {
	var (
		known      *store.Value
		answered   = time.Now() // Redis
		checked    = time.Now() // for a worker
		ingestPoll = time.Millisecond
	)
	for poll := time.Duration(0); poll == 0 || w.news.Wait(ctx, poll); {
		ws.mu.Lock()
		waiters := slices.Collect(maps.Keys(w.waiters))
		w.missing = false
		ws.mu.Unlock()

		answer, err := c.store.Request(ctx, ref.Aggregate, ref.Key, sum(waiters, known))
		if poll = slowPoll; err != nil && known != nil && time.Since(answered) < 2*slowPoll {
			poll = slowPoll / 10 // a passing fault need not fail a wait that is under way
			continue
		}
		if err == nil {
			known, answered = answer.Value, time.Now()
			if known == nil {
				known = new(store.Value)
			}
		}
		var orphaned error
		if err == nil && time.Since(checked) >= slowPoll {
			orphaned, checked = c.checkWorker(ctx, ref.Aggregate, ws), time.Now()
		}

		for _, me := range waiters {
			if me.err = err; err == nil {
				me.value, me.err = me.judge(answer)
			}
			if me.value == nil && me.err == nil {
				me.err = orphaned
			}
			if me.value != nil || me.err != nil {
				ws.leave(ref.Key, w, me)
				close(me.done)
			} else if answer.Status == store.RequestUnknown || me.fresh && !me.isMarked(answer) {
				// Neither a worker's start nor ingest's progress is announced.
				poll = ingestPoll
			}
		}
		ingestPoll = min(2*ingestPoll, slowPoll/10)
		ws.mu.Lock()
		w.missing = answer.Value == nil
		ws.mu.Unlock()
	}
}

// checkWorker returns ErrNoWorker if Redis says that none handles the aggregate.
func (c *Client) checkWorker(ctx context.Context, aggregate string, ws *waits) error {
	handled, err := ws.roll.Do(ctx, struct{}{}, func(ctx context.Context) (bool, error) { return c.store.IsHandled(ctx, aggregate) })
	if err == nil && !handled {
		return fmt.Errorf("%w in the namespace %q", ErrNoWorker, c.Namespace())
	}
	return nil
}
