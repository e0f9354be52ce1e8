package client

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// slowPoll is the timer behind the done channel. It is also how long a read
// waits for a worker that may just be starting.
const slowPoll = time.Second

// waits holds one aggregate's waiting readers: one wait for each key.
type waits struct {
	users    int // guarded by Client.mu
	unlisten func()
	registry flight.Group[struct{}, bool]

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

// A waiter is one call of Get. Once it has joined, only the wait's goroutine touches its demand.
type waiter struct {
	demand *queue.Demand
	done   chan struct{}
	value  *values.Value
	err    error
}

func (c *Client) await(ctx context.Context, ref Ref, n need) (*values.Value, error) {
	demand, err := queue.NewDemand(ref.Aggregate, ref.Key, n.receipt, n.fresh)
	if err != nil {
		return nil, err
	}
	if n.reached.IsBlind {
		demand.AddEvent()
	}
	me := &waiter{demand: demand, done: make(chan struct{})}
	ws := c.openWaits(ref.Aggregate)
	defer c.closeWaits(ref.Aggregate, ws)

	ws.mu.Lock()
	w := ws.keys[ref.Key]
	if w == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		w = &wait{news: wake.NewSignal(), cancel: cancel, waiters: map[*waiter]struct{}{}}
		ws.keys[ref.Key] = w
		go c.serve(shared, ref, ws, w)
	} else if !n.isPlain() || !w.missing {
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
		ws.unlisten = c.hub.Listen(c.store.Keys(aggregate).Done(), ws.heard)
		c.waits[aggregate] = ws
	}
	ws.users++
	return ws
}

func (c *Client) closeWaits(aggregate string, ws *waits) {
	c.mu.Lock()
	defer c.mu.Unlock()
	ws.users--
	if ws.users == 0 {
		delete(c.waits, aggregate)
		ws.unlisten()
	}
}

func (ws *waits) heard(message string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	keys := slices.Values(queue.DoneKeys(message))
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
	delete(w.waiters, me)
	if len(w.waiters) == 0 && ws.keys[key] == w {
		delete(ws.keys, key)
		w.cancel()
	}
}
