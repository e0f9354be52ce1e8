package queue

import (
	"context"
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// CatchUp marks the events that the group has delivered and nobody has marked: those of
// a reader that has died or frozen, or of a read whose reply was lost.
func (q *Queue) CatchUp(ctx context.Context, parse Parser) (Marked, error) {
	groups, err := q.store.Redis().XInfoGroups(ctx, q.keys.Events()).Result()
	if err != nil {
		return Marked{}, err
	}
	return q.MarkUpTo(ctx, LastDelivered(groups), parse)
}

// LastDelivered returns the last event that the workers' group has handed out, if it is among the groups.
func LastDelivered(groups []redis.XInfoGroup) (id state.ID) {
	if i := slices.IndexFunc(groups, isOurGroup); i >= 0 {
		id, _ = state.ParseID(groups[i].LastDeliveredID)
	}
	return id
}

func isOurGroup(g redis.XInfoGroup) bool { return g.Name == store.Group }

// MarkUpTo marks the events from the cursor to one that is known to have been in the stream. It needs no group.
func (q *Queue) MarkUpTo(ctx context.Context, last state.ID, parse Parser) (marked Marked, err error) {
	var size ReadSize
	for {
		tx := q.begin()
		if err := tx.look(ctx, cursorField); err != nil || !tx.cursor.Before(last) || tx.end.ID.Before(last) {
			return marked, err
		}
		entries, err := delivery.Range(ctx, q.store, q.keys.Events(), "("+tx.cursor.String(), last.String(), size.Next())
		if err != nil {
			return marked, err
		}
		if len(entries) == 0 {
			if wereLost, err := tx.skipLost(ctx, last); wereLost || err != nil {
				return marked, err
			}
			continue // another worker has marked and trimmed some
		}
		size.Saw(entries)
		more, err := q.mark(ctx, entries, parse)
		marked.add(more)
		if err != nil && !errors.Is(err, errGap) {
			return marked, err
		}
	}
}
