package queue

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/delivery"
)

// Mark notes entries that a [Reader] has read on their keys, and moves the cursor past them last.
// So a crash loses none, and to mark one twice does no harm.
func (q *Queue) Mark(ctx context.Context, entries []delivery.Entry, parse Parser) (Marked, error) {
	marked, err := q.mark(ctx, entries, parse)
	if errors.Is(err, errGap) {
		return q.CatchUp(ctx, parse)
	}
	return marked, err
}

var errGap = errors.New("the group has delivered earlier events to another reader, who has not marked them")

func (q *Queue) mark(ctx context.Context, entries []delivery.Entry, parse Parser) (Marked, error) {
	tx, b := q.begin(), newBatch(entries, parse)
	fields := append(slices.Clip(b.keys.names), cursorField, epochField, runningField)
	if err := tx.look(ctx, fields...); err != nil {
		return Marked{}, err
	}
	first, last := entries[0].ID, entries[len(entries)-1].ID
	switch {
	case !tx.cursor.Before(last), tx.end.ID.Before(last): // they are marked, or of a stream that is gone
		return Marked{}, nil
	case !tx.cursor.Before(first):
		return q.mark(ctx, slices.DeleteFunc(entries, func(e delivery.Entry) bool { return !tx.cursor.Before(e.ID) }), parse)
	case tx.unmarked != nil && tx.unmarked.Before(first):
		return Marked{}, errGap
	}

	walks, err := tx.resolveTags(ctx, b)
	if err != nil {
		return Marked{}, err
	}
	steps := tx.eachKey(b.keys.names, func(_ int, e *entry) {
		f := b.keys.byName[e.name]
		e.hops = f.hops
		if f.Events > 0 && tx.worker.Tenant != nil {
			f.Tenant = tx.worker.Tenant(e.name)
		}
		if f.Events > 0 && !e.Hear(f.in(tx.end)) {
			tx.passOn(delivery.Unbuilt{Key: e.name, Reason: f.Reason, Hops: f.hops})
		}
		for _, news := range f.more {
			hearWalk(e, news)
		}
	})
	for _, name := range walks {
		steps = append(steps, func() { tx.startWalk(name, b.walks.byName[name]) })
	}

	isOurs := false
	err = tx.run(ctx, steps, func() {
		// Another reader may have marked some meanwhile. It has counted those, and we read the rest again.
		isOurs = tx.get(cursorField) == tx.cursor.String() && tx.get(epochField) == strconv.FormatInt(int64(tx.end.Epoch), 10)
		if !isOurs {
			return
		}
		for _, rejection := range b.rejections {
			tx.do(rejection.Command(tx.keys.Keys)...)
		}
		tx.do("hincrby", tx.keys.State(), eventsField, b.Accepted)
		lost := tx.lostBeside(entries)
		if lost > 0 {
			tx.voidForLost(lost)
		}
		tx.advanceCursor(last, lost+int64(len(entries)))
	})
	switch {
	case err != nil:
		return Marked{}, err
	case !isOurs:
		return q.mark(ctx, entries, parse)
	}
	b.HasWalks = len(walks) > 0
	return b.Marked, q.dropBulky(ctx, b.bulky)
}

// lostBeside returns how many of the entries that are missing from the stream were not read in time.
func (tx *transaction) lostBeside(read []delivery.Entry) int64 {
	saved := slices.IndexFunc(read, func(e delivery.Entry) bool { return tx.unmarked != nil && !e.ID.Before(*tx.unmarked) })
	if saved < 0 {
		saved = len(read)
	}
	return max(tx.missing-int64(saved), 0)
}

// resolveTags adds the keys of each small tag to the batch, so that they wait with plain
// events and not with bulk work. It returns the names of the walks that are left to start.
func (tx *transaction) resolveTags(ctx context.Context, b *batch) (walks []string, err error) {
	var tags []string
	for _, name := range b.walks.names {
		if tag, isTag := strings.CutPrefix(name, tagMark); isTag {
			tags = append(tags, tag)
		} else {
			walks = append(walks, name)
		}
	}
	if len(tags) == 0 {
		return walks, nil
	}
	// Before the index is read: a commit is then either in that, or finds the tag heard. A later claim covers the tag.
	if tx.number(runningField) != 0 {
		if err := tx.hearTags(ctx, b, tags); err != nil {
			return nil, err
		}
	}

	const tagsAtOnce, mostKeys = 100, 20_000 // these bound a mark's memory
	reached := 0
	for some := range slices.Chunk(tags, tagsAtOnce) {
		var found [][]string
		if reached < mostKeys {
			if found, err = tx.firstKeysOf(ctx, some); err != nil {
				return nil, err
			}
		}
		for i, tag := range some {
			if found == nil || len(found[i]) == smallTag {
				walks = append(walks, tagMark+tag)
				continue
			}
			reached += len(found[i])
			for _, key := range found[i] {
				walk := b.walks.byName[tagMark+tag]
				b.keys.of(key).bring(walk.in(tx.end), walk.hops)
			}
		}
	}
	// All records again: one from before the index was read may lack the value that is in it.
	return walks, tx.fetch(ctx, b.keys.names...)
}

// smallTag is how many keys a tag must have to be walked.
const smallTag = 100

// firstKeysOf returns up to smallTag keys of each tag.
func (tx *transaction) firstKeysOf(ctx context.Context, tags []string) (keys [][]string, err error) {
	pipe, pages := tx.store.Redis().Pipeline(), make([]func() ([]string, error), len(tags))
	for i, tag := range tags {
		pages[i] = tx.pageOf(ctx, pipe, tagMark+tag, nil, smallTag)
	}
	_, err = pipe.Exec(ctx)
	for _, page := range pages {
		found, _ := page()
		keys = append(keys, found)
	}
	return keys, err
}

func (tx *transaction) hearTags(ctx context.Context, b *batch, tags []string) error {
	var last state.Position
	steps := make([]step, len(tags))
	for i, tag := range tags {
		at := b.walks.byName[tagMark+tag].in(tx.end).High
		steps[i], last = func() { tx.noteHeard(tag, at) }, state.Later(last, at)
	}
	return tx.run(ctx, steps, func() {
		if state.ParsePosition(tx.get(lastHeardField)).Before(last) {
			tx.set(lastHeardField, last.String())
		}
	})
}

// dropBulky deletes large entries that are marked, unless another group may need
// them. To find the stream's end, a script must copy its last entry.
func (q *Queue) dropBulky(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	groups, err := q.store.Redis().XInfoGroups(ctx, q.keys.Events()).Result()
	if err != nil || len(groups) > 1 {
		return err
	}
	return q.store.Redis().XDel(ctx, q.keys.Events(), ids...).Err()
}
