package queue

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

func parseDefinitions(stored string) (defs []store.Definition) {
	_ = json.Unmarshal([]byte(stored), &defs)
	return defs
}

// differ reports whether the definitions that have been at work differ in a part.
func differ(defs []store.Definition, part func(store.Definition) string) bool {
	return slices.ContainsFunc(defs, func(def store.Definition) bool { return part(def) != part(defs[0]) })
}

func revisionOf(def store.Definition) string { return def.Revision }
func originOf(def store.Definition) string   { return def.Origin }
func wiringOf(def store.Definition) string   { return def.Wiring.ID }

// Prepare notes the worker's definition, without which none of its writes applies, and makes the consumer group if that is missing.
// vets says that a relay in the worker's own process tells it how keys are spelled.
func (q *Queue) Prepare(ctx context.Context, vets bool) error {
	tx, ours := q.begin(), q.worker.Definition
	var (
		groups *redis.XInfoGroupsCmd
		stream *redis.XInfoStreamCmd
	)
	pipe := q.store.Redis().Pipeline()
	err := tx.lookWith(ctx, pipe, func() {
		groups, stream = pipe.XInfoGroups(ctx, q.keys.Events()), pipe.XInfoStream(ctx, q.keys.Events())
	}, definitionsField, epochField)
	if err != nil {
		return err
	}
	if err := groups.Err(); err != nil && !redis.HasErrorPrefix(err, "no such key") {
		return err
	}
	hasGroup, epoch := slices.ContainsFunc(groups.Val(), isOurGroup), tx.known[epochField]

	err = tx.run(ctx, nil, func() {
		tx.isNoting = true
		// The group may have gone with an earlier stream, so all that is in this one is marked again.
		if !hasGroup && tx.get(epochField) == epoch {
			tx.do("xgroup", "create", tx.keys.Events(), store.Group, "0", "mkstream")
			tx.set(epochField, strconv.FormatInt(int64(max(tx.end.Epoch+1, tx.now)), 10))
			tx.set(cursorField, state.ID{}.String())
			tx.set(passedField, strconv.FormatInt(entriesGone(stream.Val()), 10))
		}
		defs := parseDefinitions(tx.get(definitionsField))
		if !slices.ContainsFunc(defs, func(def store.Definition) bool { return def.Fingerprint() == ours.Fingerprint() }) {
			tx.set(definitionsField, store.JSON(append(defs, ours)))
		}
		tx.set(q.worker.notedField, "1")
		tx.set(definitionField, store.JSON(ours))
		if !vets {
			tx.set(unvettedField, "1")
		}
	})
	if err != nil && strings.Contains(err.Error(), "BUSYGROUP") { // another worker was quicker
		return q.Prepare(ctx, vets)
	}
	if err == nil {
		_, err = q.Verify(ctx)
	}
	return err
}

// entriesGone takes nil for a stream that does not exist.
func entriesGone(stream *redis.XInfoStream) int64 {
	if stream == nil {
		return 0
	}
	return max(stream.EntriesAdded-stream.Length, 0)
}

// Adopted says what the end of a deploy has invalidated.
type Adopted struct{ Revision, Wiring bool }

// adopt drops the definitions that no live worker has any more, and invalidates what their parts say.
// tx has looked them up, so the registry lists any worker that has been at work under one since.
func (tx *transaction) adopt(ctx context.Context) (adopted Adopted, err error) {
	seen, ours := tx.known[definitionsField], tx.worker.Definition
	workers, err := fleet.Workers(ctx, tx.store)
	if err != nil {
		return adopted, err
	}
	var live, gone []store.Definition
	for _, def := range parseDefinitions(seen) {
		parts := def.Fingerprint()
		if parts == ours.Fingerprint() || slices.ContainsFunc(workers, func(w fleet.Worker) bool { return w.Aggregates[tx.Aggregate] == parts }) {
			live = append(live, def)
		} else {
			gone = append(gone, def)
		}
	}
	if len(gone) == 0 {
		return adopted, nil
	}

	// A part that a live definition shares is made good when that one goes.
	isLive := func(part func(store.Definition) string, value string) bool {
		return slices.ContainsFunc(live, func(def store.Definition) bool { return part(def) == value })
	}
	var missed []event.Invalidation
	for _, def := range gone {
		hasMoved := def.Origin != "" && !isLive(originOf, def.Origin) // format 1 knew of none
		adopted.Revision = adopted.Revision || hasMoved || !isLive(revisionOf, def.Revision)
		if !isLive(wiringOf, def.Wiring.ID) {
			adopted.Wiring = true
			for _, other := range live {
				missed = append(missed, def.Wiring.Missed(other.Wiring)...)
			}
		}
	}

	// These come first, or a crash would leave them for ever. Until the definitions are dropped, settled reads wait.
	_, err = fleet.DropDependencies(ctx, tx.store, func(dependency fleet.Dependency) bool {
		isOfGone := slices.ContainsFunc(gone, func(def store.Definition) bool { return def.Wiring.ID == dependency.Wiring })
		return dependency.Kind == fleet.SourceDependency && dependency.Name == tx.Aggregate && isOfGone && !isLive(wiringOf, dependency.Wiring)
	})
	hasTags := func(def store.Definition) bool { return def.Tags }
	if err == nil && !slices.ContainsFunc(live, hasTags) && slices.ContainsFunc(gone, hasTags) {
		err = fleet.Untag(ctx, tx.store, tx.Aggregate)
	}
	if err != nil {
		return Adopted{}, err
	}

	isFirst := false
	err = tx.run(ctx, nil, func() {
		isFirst = tx.get(definitionsField) == seen
		if !isFirst {
			return
		}
		if adopted.Revision || adopted.Wiring {
			tx.do(delivery.Command(tx.store, event.Invalidation{Aggregate: tx.Aggregate, All: true, Reason: store.DefinitionChanged})...)
		}
		if len(missed) > 0 {
			tx.tellDependents(delivery.BuiltField, store.JSON(missed))
		}
		for _, def := range gone {
			tx.set(notedField(def), "")
		}
		tx.set(definitionsField, store.JSON(live))
		tx.set(definitionField, store.JSON(ours))
	})
	if !isFirst {
		return Adopted{}, err
	}
	return adopted, err
}

// Warm schedules those of the keys that have no value.
func (q *Queue) Warm(ctx context.Context, keys []string) error {
	for page := range slices.Chunk(slices.Compact(slices.Sorted(slices.Values(keys))), store.MaxBatch) {
		if err := q.begin().update(ctx, page, func(_ int, e *entry) { e.Warm() }); err != nil {
			return err
		}
	}
	return nil
}

// IsWarmed reports whether the keys that name stands for have lately been scheduled.
func (q *Queue) IsWarmed(ctx context.Context, name string) (bool, error) {
	mark, err := q.store.Redis().Get(ctx, q.keys.Named("warmed")).Result()
	return mark == "done "+name, store.UnlessNil(err)
}

// NoteWarmed tells that to the workers that start within kept.
func (q *Queue) NoteWarmed(ctx context.Context, name string, kept time.Duration) error {
	return q.store.Redis().Set(ctx, q.keys.Named("warmed"), "done "+name, kept).Err()
}
