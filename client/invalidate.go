package client

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
)

// Invalidate says that the inputs of a key changed. Call it after the change has
// committed. Concurrent calls share a round trip, and none waits for company.
//
// It does not look the aggregate up: a misspelt one's events wait in their stream,
// and a key that does not fit is rejected later. "settle check" and "settle
// rejected" show them.
func (c *Client) Invalidate(ctx context.Context, aggregate, key string) (event.Receipt, error) {
	return c.send(ctx, event.Invalidation{Aggregate: aggregate, Key: key})
}

// Emit sends invalidations in one round trip, and returns a receipt for each. If
// one is not valid, none is sent. After any other error some may have been
// accepted; sending them again is safe.
func (c *Client) Emit(ctx context.Context, invs ...event.Invalidation) ([]event.Receipt, error) {
	if len(invs) == 1 {
		receipt, err := c.send(ctx, invs[0])
		if err != nil {
			return nil, err
		}
		return []event.Receipt{receipt}, nil
	}
	for i, inv := range invs {
		if err := inv.Validate(); err != nil {
			return nil, fmt.Errorf("invalidation %d of %d: %w", i+1, len(invs), err)
		}
	}
	if len(invs) == 0 {
		return nil, nil
	}
	return c.store.Emit(ctx, invs, c.replicas)
}

// A sender has one round trip under way for an aggregate, and gathers the calls
// that come meanwhile. One for each aggregate keeps a Cluster's sick shard from
// holding up the rest.
type sender struct{ queue []*sending }

type sending struct {
	ctx     context.Context
	inv     event.Invalidation
	done    chan struct{}
	receipt event.Receipt
	err     error
}

func (c *Client) send(ctx context.Context, inv event.Invalidation) (event.Receipt, error) {
	if err := inv.Validate(); err != nil {
		return "", err
	}
	call := &sending{ctx: ctx, inv: inv, done: make(chan struct{})}
	c.mu.Lock()
	s := c.senders[inv.Aggregate]
	if s == nil {
		s = new(sender)
		c.senders[inv.Aggregate] = s
		go c.flush(inv.Aggregate, s)
	}
	s.queue = append(s.queue, call)
	c.mu.Unlock()

	select {
	case <-call.done:
		return call.receipt, call.err
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}

// flush sends what s gathers, and ends when a round trip has gathered nothing.
func (c *Client) flush(aggregate string, s *sender) {
	for {
		c.mu.Lock()
		calls := slices.DeleteFunc(s.queue, func(call *sending) bool { return call.ctx.Err() != nil })
		if s.queue = nil; len(calls) == 0 {
			delete(c.senders, aggregate)
			c.mu.Unlock()
			return
		}
		c.mu.Unlock()

		for calls := range slices.Chunk(calls, store.MaxBatch) {
			invs := make([]event.Invalidation, len(calls))
			for i, call := range calls {
				invs[i] = call.inv
			}
			// One caller's cancellation must not fail the others.
			receipts, err := c.store.Emit(context.WithoutCancel(calls[0].ctx), invs, c.replicas)
			for i, call := range calls {
				if call.err = err; err == nil {
					call.receipt = receipts[i]
				}
				close(call.done)
			}
		}
		if len(calls) > 1 {
			runtime.Gosched() // so that callers who come straight back share the next round trip
		}
	}
}
