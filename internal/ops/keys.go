package ops

import (
	"context"
	"fmt"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
)

// A KeyPage is some of an aggregate's stored and running keys, in order.
type KeyPage struct {
	Keys []Inspection `json:"keys"`
	More bool         `json:"more"` // there are keys after the last
}

// Keys returns up to limit keys that begin with prefix, past after unless that is nil. It starts no rebuild.
func (f Fleet) Keys(ctx context.Context, aggregate, prefix string, after *string, limit int) (KeyPage, error) {
	page := KeyPage{Keys: []Inspection{}}
	if limit < 1 || limit > store.MaxBatch {
		return page, fmt.Errorf("%w: a page has 1 to %d keys", event.ErrInvalid, store.MaxBatch)
	}
	s, err := f.survey(ctx, aggregate)
	if err != nil {
		return page, err
	}
	keys, err := queue.Of(f.store, aggregate).Keys(ctx, prefix, after, limit+1)
	if err != nil {
		return page, err
	}
	states, err := queue.Of(f.store, aggregate).Inspect(ctx, keys[:min(len(keys), limit)]...)
	for _, state := range states {
		page.Keys = append(page.Keys, s.inspection(state))
	}
	page.More = len(keys) > limit
	return page, err
}
