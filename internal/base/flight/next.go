package flight

import (
	"context"
	"sync"
)

// A Next shares calls as a Group does, but gives no caller the result of a call that
// began before it came. Those who come during one call share the next.
// The zero Next is ready to use.
type Next[V any] struct {
	group Group[uint64, V]

	mu      sync.Mutex
	round   uint64        // that callers join now
	callers int           // who have joined it
	turn    chan struct{} // has an element while a call is under way
}

// Do returns the result of fn, which is told how many callers share it.
func (n *Next[V]) Do(ctx context.Context, fn func(ctx context.Context, callers int) (V, error)) (V, error) {
	n.mu.Lock()
	if n.turn == nil {
		n.turn = make(chan struct{}, 1)
	}
	round := n.round
	n.callers++
	n.mu.Unlock()

	return n.group.Do(ctx, round, func(ctx context.Context) (value V, err error) {
		select {
		case n.turn <- struct{}{}:
			defer func() { <-n.turn }()
		case <-ctx.Done():
			return value, context.Cause(ctx)
		}
		n.mu.Lock()
		callers := n.callers
		n.round, n.callers = n.round+1, 0
		n.mu.Unlock()
		return fn(ctx, callers)
	})
}
