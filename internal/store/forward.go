package store

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/settle/settle/event"
)

var leftoversScript = script("include/aggregate", "leftovers")

// Forward carries one outgoing entry to the aggregates that depend on this one.
// It deletes the entry last, so that a crash repeats invalidations but loses none.
func (q *Queue) Forward(ctx context.Context, id string, replicas int) error {
	found, err := q.store.rdb.XRange(ctx, q.keys.outgoing(), id, id).Result()
	if err != nil || len(found) == 0 {
		return err
	}
	var invs []event.Invalidation
	list, _ := found[0].Values["invalidations"].(string)
	if err := json.Unmarshal([]byte(list), &invs); err != nil {
		return fmt.Errorf("outgoing entry %s: %w", id, err)
	}
	if _, err := q.store.Emit(ctx, invs, replicas); err != nil {
		return err
	}
	return q.store.rdb.XDel(ctx, q.keys.outgoing(), id).Err()
}

// Leftovers lists a page of the outgoing entries that the workers that made them
// should have forwarded by now.
func (q *Queue) Leftovers(ctx context.Context) ([]string, error) {
	return q.run(ctx, leftoversScript, append(q.args(1), ReclaimAfter.Milliseconds())).StringSlice()
}
