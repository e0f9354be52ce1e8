// Package flight lets concurrent callers share one call.
package flight

import (
	"context"
	"fmt"
	"sync"
)

// A Group is singleflight with contexts: the shared call outlives any one caller,
// is cancelled when the last has left, and turns a panic into an error.
// The zero Group is ready to use.
type Group[K comparable, V any] struct {
	mu    sync.Mutex
	calls map[K]*call[V]
}

type call[V any] struct {
	callers int
	cancel  context.CancelFunc
	done    chan struct{}
	value   V
	err     error
}

// Do returns the result of fn, or of the call for key that is under way.
func (g *Group[K, V]) Do(ctx context.Context, key K, fn func(context.Context) (V, error)) (value V, err error) {
	g.mu.Lock()
	c := g.calls[key]
	if c == nil {
		shared, cancel := context.WithCancel(context.WithoutCancel(ctx))
		c = &call[V]{cancel: cancel, done: make(chan struct{})}
		if g.calls == nil {
			g.calls = map[K]*call[V]{}
		}
		g.calls[key] = c
		go g.run(shared, key, c, fn)
	}
	c.callers++
	g.mu.Unlock()

	select {
	case <-c.done:
		return c.value, c.err
	case <-ctx.Done():
		g.mu.Lock()
		defer g.mu.Unlock()
		c.callers--
		if c.callers == 0 {
			g.drop(key, c)
		}
		return value, context.Cause(ctx)
	}
}

func (g *Group[K, V]) run(ctx context.Context, key K, c *call[V], fn func(context.Context) (V, error)) {
	returned := false
	defer func() {
		if !returned {
			c.err = fmt.Errorf("panic: %v", recover())
		}
		g.mu.Lock()
		g.drop(key, c)
		g.mu.Unlock()
		close(c.done)
	}()
	c.value, c.err = fn(ctx)
	returned = true
}

func (g *Group[K, V]) drop(key K, c *call[V]) {
	c.cancel()
	if g.calls[key] == c {
		delete(g.calls, key)
	}
}
