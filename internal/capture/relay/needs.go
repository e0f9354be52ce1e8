package relay

import (
	"context"
	"maps"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
)

// keepNeeds tells installations which rules are still in use.
func (r *Relay) keepNeeds(ctx context.Context) {
	var pause time.Duration
	for wake.Sleep(ctx, pause) {
		limited, cancel := context.WithTimeout(ctx, stepTimeout)
		found, err := r.findings(limited)
		if err == nil && found.Needs != nil {
			_, err = install.NoteNeeds(limited, r.db, found.Needs)
		}
		pause = install.NoteNeedsEvery
		if err != nil || found.Needs == nil { // its pump reports an outage
			pause = retryInterval
		}
		cancel()
	}
}

// healNeeds invalidates all keys of each aggregate whose rules the log's reader has not had all along, or whose slot is new.
func (r *Relay) healNeeds(ctx context.Context, found *install.Findings, tokens map[string]string, slot string) (refused map[string]error, err error) {
	hashes, texts := map[string]schemaHash{}, map[string]string{}
	for id, need := range found.Needs {
		name := need.Aggregate + " needs " + id
		texts[name] = tokens[id] + " " + slot
		hashes[name] = schemaHash{text: texts[name], aggregates: []string{need.Aggregate}, reason: "the log was not read for it until now", isStart: true}
	}
	if maps.Equal(texts, r.watch.needs) {
		return nil, nil
	}
	if refused, err = r.heal(ctx, hashes, nil); err == nil && len(refused) == 0 {
		r.watch.needs = texts
	}
	return refused, err
}
