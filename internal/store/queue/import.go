package queue

import (
	"context"
	"slices"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// A Head is what holds for a whole aggregate, as a migration finds it.
type Head struct {
	Highest          state.Position
	Cursor           state.ID
	Passed           int64 // how many entries the stream has had up to the cursor, if that is known
	Fence            state.Fence
	Events, Rebuilds int64
	Paused, Unvetted bool
	Definitions      []store.Definition // that have been at work, the last one last
	Spellings        map[string]state.Time
}

// Fields returns the head as the state hash has it: names and values in turn.
func (h Head) Fields() []any {
	fields := []any{
		epochField, int64(h.Highest.Epoch), highestField, h.Highest.ID.String(), cursorField, h.Cursor.String(),
		fenceField, int64(h.Fence), eventsField, h.Events, rebuildsField, h.Rebuilds,
	}
	if n := len(h.Definitions); n > 0 {
		fields = append(fields, definitionsField, store.JSON(h.Definitions), definitionField, store.JSON(h.Definitions[n-1]))
	}
	if h.Passed > 0 {
		fields = append(fields, passedField, h.Passed)
	}
	if h.Paused {
		fields = append(fields, pausedField, "1")
	}
	if h.Unvetted {
		fields = append(fields, unvettedField, "1")
	}
	if len(h.Spellings) > 0 {
		fields = append(fields, spellingsField, store.JSON(h.Spellings))
	}
	return fields
}

// Derived lists the sets that would mislead if they outlasted the records.
func (q *Queue) Derived() []string {
	k := q.keys
	return []string{k.stale(), k.failing(), k.awaited(), k.dormant(), k.leases(), k.calls(), k.walking(), k.Walks(), k.heard()}
}

// An Import is a key, as a migration finds it.
type Import struct {
	Key    string
	Record state.Record
	Tags   []string
}

// Import gives records to keys that have none, hands their running rebuilds back, and then runs
// commands. It returns ErrUnprepared, and does nothing, unless the aggregate is still being migrated.
func (q *Queue) Import(ctx context.Context, imports []Import, commands [][]any) error {
	tx, keys := q.asOperator(), make([]string, len(imports))
	tx.format = store.Migrating
	for i, found := range imports {
		keys[i] = found.Key
	}
	if err := tx.look(ctx, slices.Clip(keys)...); err != nil {
		return err
	}
	steps := tx.eachKey(keys, func(i int, e *entry) {
		if e.isStored {
			return
		}
		found := imports[i]
		tags := slices.Sorted(slices.Values(found.Tags))
		e.Record, e.Value.Tags = found.Record, tagsDigest(tags)
		if e.Run.Exists() {
			e.HandBack()
		}
		e.Settle(0)
		if e.Value.Exists() && len(tags) > 0 {
			tx.saveTags(e.name, tags)
			return
		}
		// The indexes of keys and of tags are kept, and may have outlasted the value.
		for _, tag := range tags {
			tx.zrem(tx.keys.tagged(), tag+store.Separator+e.name)
		}
		if len(tags) > 0 {
			tx.passOn(delivery.Unbuilt{Key: e.name, IsPrefix: true, Reason: "its source is gone"})
		}
		e.Value.Tags = ""
		if e.IsZero() {
			tx.zrem(tx.keys.index(), e.name)
		}
		if found.Record.Value.Exists() && !e.Value.Exists() {
			tx.do("del", tx.keys.Value(e.name))
		}
	})
	return tx.run(ctx, steps, func() {
		for _, command := range commands {
			tx.do(command...)
		}
	})
}
