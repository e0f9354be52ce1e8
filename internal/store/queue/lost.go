package queue

import (
	"context"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// LostEvents is what is said of events that were deleted before they were marked.
const LostEvents = "events were lost: someone trimmed or deleted them before they were marked; invalidate all to be sure"

// findLost counts the events that are gone from the stream and were never marked. An app may trim those that were.
//
// Redis counts the entries that it has added, and marks count theirs. The two stay a fixed
// offset apart, which is taken anew in each epoch, for as long as none is lost.
func (q *Queue) findLost(ctx context.Context) (lost int64, err error) {
	tx, pipe := q.begin(), q.store.Redis().Pipeline()
	fields := []string{cursorField, epochField, entriesField, offsetField}
	// The fields come second, so that marks in between can only hide a loss until the next sweep.
	info, found := pipe.XInfoStream(ctx, q.keys.Events()), pipe.HMGet(ctx, q.keys.State(), fields...)
	if _, err := pipe.Exec(ctx); store.IsOutage(err) {
		return 0, err
	} else if err != nil || info.Val().EntriesAdded == 0 { // there is no stream, or the server does not count
		return 0, nil
	}
	tx.learn(fields, found.Val())

	stream, cursor := info.Val(), tx.known[cursorField]
	passed, isExact := stream.EntriesAdded-stream.Length, true // how many entries are at or before the cursor, at least
	switch cursor {
	case stream.LastGeneratedID:
		passed = stream.EntriesAdded
	case stream.FirstEntry.ID:
		passed++
	default:
		isExact = false
	}
	offset := passed - tx.number(entriesField)
	epoch, digits, _ := strings.Cut(tx.known[offsetField], " ")
	known, _ := strconv.ParseInt(digits, 10, 64)
	isKnown := epoch == tx.known[epochField]
	if isKnown && offset <= known || !isKnown && !isExact {
		return 0, nil
	}

	seen, updated := tx.known[offsetField], tx.known[epochField]+" "+strconv.FormatInt(offset, 10)
	if err := tx.look(ctx); err != nil {
		return 0, err
	}
	err = tx.run(ctx, nil, func() {
		if lost = 0; tx.get(offsetField) != seen {
			return
		}
		if isKnown {
			lost = offset - known
			tx.do(delivery.Rejection{Source: cursor, Cause: strconv.FormatInt(lost, 10) + " " + LostEvents}.Command(q.keys.Keys)...)
		}
		tx.set(offsetField, updated)
	})
	return lost, err
}

// skipLost moves the cursor past events of which none is left.
func (tx *transaction) skipLost(ctx context.Context, last state.ID) (wereLost bool, err error) {
	err = tx.run(ctx, nil, func() {
		wereLost = tx.get(cursorField) == tx.cursor.String()
		if wereLost {
			tx.do(delivery.Rejection{Source: last.String(), Cause: "some " + LostEvents}.Command(tx.keys.Keys)...)
			tx.set(cursorField, last.String())
			tx.set(offsetField, "") // so that they are not reported again
		}
	})
	return wereLost, err
}
