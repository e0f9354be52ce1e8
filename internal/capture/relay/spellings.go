package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/store/queue"
)

// spellings are by aggregate.
type spellings map[string]*keyform.Set

// formsFor asks the database about aggregates that only another settle.yaml has rules for.
func (r *Relay) formsFor(ctx context.Context, rows []row) (spellings, error) {
	found, others := r.watch.latest.Load(), map[string]bool{}
	if !found.HasNeedsTable {
		return found.Forms, nil
	}
	for _, next := range rows {
		if name := next.inv.Aggregate; found.Forms[name] == nil && !others[name] && event.CheckAggregate(name) == nil {
			others[name] = true
		}
	}
	if len(others) == 0 {
		return found.Forms, nil
	}
	forms, err := install.ReadForms(ctx, r.db, slices.Collect(maps.Keys(others)))
	maps.Copy(forms, found.Forms)
	return forms, err
}

// Vet refuses a key that the triggers would never write, and adds to tags those that find it in any spelling.
func (r *Relay) Vet(ctx context.Context, aggregate, key string, tags []string) ([]string, error) {
	found, err := r.findings(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading how the triggers of %s spell keys: %w", r.name, err)
	}
	// If a new partition were dropped again before the next look, nothing would show that this value has its rows.
	if found.MayReadUnpublished(aggregate) {
		if found, _, err = r.currentFindings(ctx); err != nil {
			return nil, fmt.Errorf("looking for new partitions in %s: %w", r.name, err)
		}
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
