// Package wake shares one Pub/Sub connection among all who wait in a process.
//
// Pub/Sub drops messages, so a listener uses them only to wake early, and keeps
// a timer behind them.
package wake

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// linger keeps a subscription that nobody uses, since the next waiter often follows at once.
const linger = 200 * time.Millisecond

// A Hub holds a connection and its goroutines only while someone listens.
type Hub struct {
	rdb     redis.UniversalClient
	changed Signal

	mu       sync.Mutex
	channels map[string]*channel
	dirty    map[string]*channel // new, or without listeners
	running  bool
}

type channel struct {
	listeners  map[*func(string)]struct{}
	subscribed bool
	idleSince  time.Time
}

// NewHub returns a Hub that subscribes through rdb.
func NewHub(rdb redis.UniversalClient) *Hub {
	return &Hub{rdb: rdb, changed: NewSignal(), channels: map[string]*channel{}, dirty: map[string]*channel{}}
}

// Listen calls heard with each message of a channel, until stop. It calls it with
// "" when a subscription begins, anew or after a break: messages before that were
// missed. heard must be quick, and must not call the Hub.
func (h *Hub) Listen(name string, heard func(message string)) (stop func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	c := h.channels[name]
	if c == nil {
		c = &channel{listeners: map[*func(string)]struct{}{}}
		h.channels[name], h.dirty[name] = c, c
		h.changed.Raise()
	}
	c.listeners[&heard] = struct{}{}
	if !h.running {
		h.running = true
		go h.run()
	}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(c.listeners, &heard)
		if len(c.listeners) == 0 {
			c.idleSince = time.Now()
			if len(h.dirty) == 0 {
				h.changed.Raise()
			}
			h.dirty[name] = c
		}
	}
}

// IsSubscribed reports whether listening to a channel would cost no command.
func (h *Hub) IsSubscribed(name string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.channels[name] != nil
}

// run makes the subscriptions follow the listeners, and ends with the last of them.
func (h *Hub) run() {
	ctx := context.Background()
	var (
		sub      = h.rdb.Subscribe(ctx)
		receiver sync.WaitGroup
		receive  = sync.OnceFunc(func() { receiver.Go(func() { h.deliver(sub.ChannelWithSubscriptions()) }) })
	)
	defer receiver.Wait()
	defer sub.Close()
	for {
		add, drop, lingering, last := h.changes()
		if last {
			return
		}
		// go-redis remembers the channels even if these fail, and subscribes on reconnecting.
		if len(drop) > 0 {
			_ = sub.Unsubscribe(ctx, drop...)
		}
		if len(add) > 0 {
			_ = sub.Subscribe(ctx, add...)
			receive()
		}
		var again <-chan time.Time
		if lingering {
			again = time.After(linger)
		}
		select {
		case <-h.changed:
		case <-again:
		}
	}
}

func (h *Hub) changes() (add, drop []string, lingering, last bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for name, c := range h.dirty {
		switch {
		case !c.subscribed:
			// Also with no listener left, since the next may count on it.
			add, c.subscribed = append(add, name), true
		case len(c.listeners) == 0 && time.Since(c.idleSince) >= linger:
			drop = append(drop, name)
			delete(h.channels, name)
		}
		if len(c.listeners) > 0 || h.channels[name] == nil {
			delete(h.dirty, name)
		}
	}
	h.running = len(h.channels) > 0
	return add, drop, len(h.dirty) > 0, !h.running
}

func (h *Hub) deliver(messages <-chan any) {
	for message := range messages {
		switch m := message.(type) {
		case *redis.Message:
			h.notify(m.Channel, m.Payload)
		case *redis.Subscription:
			if m.Kind == "subscribe" {
				h.notify(m.Channel, "")
			}
		}
	}
}

func (h *Hub) notify(name, message string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if c := h.channels[name]; c != nil {
		for heard := range c.listeners {
			(*heard)(message)
		}
	}
}
