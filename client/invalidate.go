package client

import (
	"context"
	"fmt"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/store/delivery"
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
	return delivery.Emit(ctx, c.store, invs, c.replicas)
}

// InvalidateTag reaches every key whose rebuild reports the tag, in every aggregate that has worker.Tags.
func (c *Client) InvalidateTag(ctx context.Context, tag string) (event.Receipt, error) {
	if err := event.CheckTag(tag); err != nil {
		return "", err
	}
	return c.send(ctx, event.Invalidation{Tag: tag})
}

func (c *Client) send(ctx context.Context, inv event.Invalidation) (event.Receipt, error) {
	if err := inv.Validate(); err != nil {
		return "", err
	}
	return c.sending.Do(ctx, inv.Aggregate, inv)
}

func (c *Client) sendTogether(ctx context.Context, _ string, calls []*flight.Call[event.Invalidation, event.Receipt]) {
	invs := make([]event.Invalidation, len(calls))
	for i, call := range calls {
		invs[i] = call.In
	}
	receipts, err := delivery.Emit(ctx, c.store, invs, c.replicas)
	for i, call := range calls {
		if call.Err = err; err == nil {
			call.Out = receipts[i]
		}
	}
}
