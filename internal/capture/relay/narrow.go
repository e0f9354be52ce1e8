package relay

import (
	"context"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/store/queue"
)

// mostCandidates bounds the stored keys that one batch of rows is tested against.
const mostCandidates = 5000

// narrow replaces what a route has reached with those of its stored keys that pass its test. It leaves it be if it cannot.
//
// The keys are listed after the rows' commit. A running rebuild has a record, and so is among them; a later one sees the rows.
func (r *Relay) narrow(ctx context.Context, route install.Tested, rows []lookup.Args, reached []event.Invalidation) []event.Invalidation {
	aggregate, texts := route.Query.Aggregate, map[string]bool{}
	for _, inv := range reached {
		if isTooMany := inv.All && route.Reach != follow.All; isTooMany {
			return reached
		}
		texts[inv.Prefix+inv.Tag] = true
	}
	prefixes := slices.Sorted(maps.Keys(texts))
	if route.Reach == follow.Tag && len(texts) > 0 {
		prefixes = []string{""} // a first rebuild has no tags yet
	}
	keys, areAll, err := queue.Of(r.store, aggregate).KeysUnder(ctx, prefixes, mostCandidates)
	if err != nil || !areAll {
		return reached
	}
	candidates := route.Candidates(route.Query, keys, texts)
	if len(candidates) == 0 {
		return nil
	}

	settings, _ := route.Query.TestSettings()
	passed, err := r.finder.Sift(ctx, r.db, route.TestSQL(), settings, aggregate, rows, candidates)
	if err != nil { // as when a reader has asked for the 31st of April
		r.log.Debug().Err(err).Str("aggregate", aggregate).Msg("stored keys not narrowed")
		return reached
	}
	forms := r.watch.latest.Load().Forms[aggregate]
	return slices.DeleteFunc(passed, func(inv event.Invalidation) bool {
		_, refusal := forms.Vet(inv.Key, nil)
		return refusal != nil // it has no value
	})
}
