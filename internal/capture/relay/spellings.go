package relay

import (
	"context"
	"errors"
	"fmt"

	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/store/queue"
)

// Vet refuses a key that the triggers would never write, and adds to tags those that find it in any spelling.
func (r *Relay) Vet(ctx context.Context, aggregate, key string, tags []string) ([]string, error) {
	found, err := r.findings(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading how the triggers of %s spell keys: %w", r.name, err)
	}
	return found.Forms[aggregate].Vet(key, tags)
}

// shareSpellings lets the aggregates' workers in other processes do what Vet does in this one.
func (r *Relay) shareSpellings(ctx context.Context, found *install.Findings, aggregates []string) error {
	for _, aggregate := range aggregates {
		spellings := found.Forms[aggregate].Share()
		if spellings == "" {
			continue
		}
		// An aggregate that Redis refuses, or that no worker runs, holds up no other, and builds nothing either.
		err := queue.Of(r.store, aggregate).ShareSpellings(ctx, spellings)
		if err != nil && !errors.Is(err, queue.ErrUnprepared) && !r.store.ConcernsOneAggregate(err) {
			return err
		}
	}
	return nil
}
