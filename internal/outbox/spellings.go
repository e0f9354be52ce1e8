package outbox

import (
	"context"
	"fmt"
)

// Vet refuses a key that the triggers would never write, and adds to tags those that find it in any spelling.
func (r *Relay) Vet(ctx context.Context, aggregate, key string, tags []string) ([]string, error) {
	found, err := r.findings(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading how the triggers of %s spell keys: %w", r.name, err)
	}
	return found.forms[aggregate].Vet(key, tags)
}

// shareSpellings lets the aggregates' workers in other processes do what Vet does in this one.
func (r *Relay) shareSpellings(ctx context.Context, found *Findings, aggregates []string) error {
	for _, aggregate := range aggregates {
		spellings := found.forms[aggregate].Share()
		if spellings == "" {
			continue
		}
		// An aggregate that Redis refuses holds up no other, and builds nothing either.
		if err := r.store.ShareSpellings(ctx, aggregate, spellings); err != nil && !r.store.ConcernsOneAggregate(err) {
			return err
		}
	}
	return nil
}
