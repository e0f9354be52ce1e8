package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store/fleet"
)

// What can change with no row in the outbox has a schema hash, which Redis keeps. When that changes, all keys are invalidated.

// A schemaHash is the text of one such thing.
type schemaHash struct {
	text       string
	aggregates []string // the empty name stands for every aggregate that has tags
	reason     string
	isStart    bool // it matters when it first comes, too
	isGap      bool // it matters only when it goes: until then its aggregates are unproved anyway
}

// healSchema makes good what the findings show, and returns the aggregates whose streams Redis refuses.
func (r *Relay) healSchema(ctx context.Context, found *install.Findings) (refused map[string]error, err error) {
	hashes := map[string]schemaHash{}
	for id, text := range found.SchemaHashes {
		hashes[id.String()] = schemaHash{text: text, aggregates: []string{id.Aggregate}, reason: "schema changed"}
	}
	fed, err := r.fedAggregates(ctx)
	if err != nil {
		return nil, err
	}
	for _, aggregate := range fed {
		gap := schemaHash{aggregates: []string{aggregate}, reason: "a gap was mended", isGap: true}
		if found.Misses(aggregate) {
			gap.text = "open"
		}
		hashes[fmt.Sprint(aggregate, " gap ", r.answerer.Dependency.Wiring)] = gap
	}
	return r.heal(ctx, hashes, nil)
}

var historyReasons = map[string]string{
	"database": "the database is another one, or has crashed, failed over or been restored",
	"holder":   "another fleet may have taken the outbox's rows",
	"table":    "the outbox was emptied or made anew",
}

// healHistory makes good that the database has gone back, or that another fleet has taken rows. It returns the database's identity too.
func (r *Relay) healHistory(ctx context.Context, h hold) (identity string, refused map[string]error, err error) {
	if identity, err = r.db.Identity(ctx); err != nil {
		return "", nil, err
	}
	var table string
	if r.dialect.tableID != "" {
		if err := r.db.QueryRowContext(ctx, "select "+r.dialect.tableID).Scan(&table); err != nil {
			return "", nil, err
		}
	}
	history := map[string]string{"database": identity, "holder": h.term, "table": table}
	if maps.Equal(history, r.watch.history) {
		return identity, nil, nil
	}
	fed, err := r.fedAggregates(ctx)
	if err != nil {
		return "", nil, err
	}
	hashes := map[string]schemaHash{}
	for id, text := range history {
		if text != "" {
			hashes[id] = schemaHash{text: text, aggregates: fed, reason: historyReasons[id]}
		}
	}
	if refused, err = r.heal(ctx, hashes, r.watch.history); err == nil && len(refused) == 0 {
		r.watch.history = history
	}
	return identity, refused, err
}

// fedAggregates lists by name those whose proofs wait for the relay.
func (r *Relay) fedAggregates(ctx context.Context) ([]string, error) {
	more, err := fleet.AlsoFed(ctx, r.store, r.name)
	if err != nil {
		return nil, err
	}
	return proof.ByName(ctx, r.store, slices.Concat(r.answerer.Dependency.Fed, more))
}

// heal compares schema hashes with those in Redis or, if that has lost them, with the remembered ones.
// It records a schema hash only once its invalidations are sent, so a crash repeats them.
func (r *Relay) heal(ctx context.Context, hashes map[string]schemaHash, remembered map[string]string) (refused map[string]error, err error) {
	recorded, err := fleet.SchemaHashes(ctx, r.store, r.name)
	if err != nil {
		return nil, err
	}
	var (
		changed []string
		reasons = map[string]string{} // by aggregate
	)
	for _, id := range slices.Sorted(maps.Keys(hashes)) {
		now := hashes[id]
		last, isRecorded := recorded[id]
		if last == now.text && (isRecorded || now.isGap) {
			continue
		}
		changed = append(changed, id)
		hasChanged := isRecorded || now.isStart || remembered[id] != "" && remembered[id] != now.text
		for _, aggregate := range now.aggregates {
			if hasChanged && reasons[aggregate] == "" {
				reasons[aggregate] = now.reason
			}
		}
	}

	var invs []event.Invalidation
	for aggregate, reason := range reasons {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, All: true, Reason: reason})
	}
	if refused, err = r.emit(ctx, invs); err == nil && len(invs) > 0 {
		r.log.Info().Int("aggregates", len(invs)).Str("cause", invs[0].Reason).Msg("invalidating all keys")
	}
	maps.DeleteFunc(refused, func(aggregate string, _ error) bool { return reasons[aggregate] == "" })
	for _, id := range changed {
		switch now := hashes[id]; {
		case err != nil, slices.ContainsFunc(now.aggregates, func(aggregate string) bool { return refused[aggregate] != nil }):
		case now.isGap && now.text == "":
			err = fleet.DropSchemaHash(ctx, r.store, r.name, id)
		default:
			err = fleet.NoteSchemaHash(ctx, r.store, r.name, id, now.text)
		}
	}
	return refused, err
}
