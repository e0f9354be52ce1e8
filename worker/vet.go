package worker

import (
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/store/queue"
)

// spellings say how the triggers of the fleet's relays write an aggregate's keys.
type spellings struct {
	texts []string
	sets  []*keyform.Set // one for each
}

// vetKey refuses a key that its invalidations would miss, and returns the tags by which they find it.
func (a *aggregate) vetKey(ctx context.Context, r *queue.Rebuild) (tags []string, err error) {
	if a.vet != nil {
		if tags, err = a.vet(ctx, r.Key); err != nil {
			return nil, err
		}
	}
	sets, err := a.parseSpellings(r.Spellings)
	if err != nil {
		return nil, fmt.Errorf("reading how a relay's triggers spell keys: %w", err)
	}
	for _, set := range sets {
		if tags, err = set.Vet(r.Key, tags); err != nil {
			return nil, err
		}
	}
	return tags, nil
}

func (a *aggregate) parseSpellings(texts []string) ([]*keyform.Set, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	if last := a.spellings.Load(); last != nil && slices.Equal(last.texts, texts) {
		return last.sets, nil
	}
	parsed := &spellings{texts: texts}
	for _, text := range texts {
		set, err := keyform.ParseShared(text)
		if err != nil {
			return nil, err
		}
		parsed.sets = append(parsed.sets, set)
	}
	a.spellings.Store(parsed)
	return parsed.sets, nil
}
