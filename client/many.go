package client

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// MaxGetMany is the most keys that one call of [Client.GetMany] takes.
const MaxGetMany = 1000

// A Result is what [Client.Get] would have returned for one key.
type Result struct {
	Ref
	Value Value
	Err   error
}

// GetMany returns each key's result, in order. It takes one round trip for each aggregate,
// side by side, and then waits for all the misses together. An error concerns the whole call.
func (c *Client) GetMany(ctx context.Context, refs []Ref, opts ...GetOption) ([]Result, error) {
	n := needOf(opts)
	if len(refs) > MaxGetMany {
		return nil, fmt.Errorf("%w: %d keys are over the limit of %d", event.ErrInvalid, len(refs), MaxGetMany)
	}
	if err := cmp.Or(n.check(), c.store.CheckFormat(ctx)); err != nil {
		return nil, err
	}
	results, byAggregate := make([]Result, len(refs)), map[string][]*Result{}
	for i, ref := range refs {
		results[i] = Result{Ref: ref, Err: c.check(ctx, ref)}
		if results[i].Err == nil {
			byAggregate[ref.Aggregate] = append(byAggregate[ref.Aggregate], &results[i])
		}
	}
	var reading sync.WaitGroup
	for aggregate, its := range byAggregate {
		reading.Go(func() { c.getAll(ctx, aggregate, n, its) })
	}
	reading.Wait()
	return results, nil
}

func (c *Client) getAll(ctx context.Context, aggregate string, n need, results []*Result) {
	var (
		stored, kept = make([]*values.Value, len(results)), make([]*values.Value, len(results))
		err          error
	)
	switch {
	case n.settled:
		n.reached, err = c.barrier.Reach(ctx, aggregate)
	case n.isPlain():
		reads := make([]values.Read, len(results))
		for i, r := range results {
			kept[i] = c.shared.recall(r.Ref)
			reads[i] = values.Read{Key: r.Key, NoData: kept[i] != nil}
		}
		if stored, err = values.ReadMany(ctx, c.store, aggregate, reads); !store.IsUnreachable(err) {
			err = nil // a damaged key meets its error again, alone
		}
	}

	var waiting sync.WaitGroup
	refs, found := make([]Ref, len(results)), make([]*values.Value, len(results))
	for i, r := range results {
		finish := func() {
			value, err := c.shared.keep(r.Ref, stored[i]), err
			if value != nil && kept[i] != nil {
				value, err = c.shared.complete(ctx, r.Ref, value, kept[i], nil)
			}
			refs[i] = r.Ref
			found[i], err = c.awaitUnlessStored(ctx, r.Ref, n, value, err)
			r.Value, r.Err = c.conclude(ctx, r.Ref, n, found[i], err)
		}
		if isHit := stored[i] != nil && !stored[i].IsDormant && (kept[i] == nil || kept[i].HasBytesOf(stored[i])); isHit {
			finish()
		} else {
			waiting.Go(finish)
		}
	}
	waiting.Wait()
	c.reprove(ctx, n, refs, found)
	c.noteReads(ctx, refs, found)
}
