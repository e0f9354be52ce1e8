package client

import (
	"fmt"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
)

// A waiter is one call of Get. Once it has joined, only the wait's goroutine touches its needs.
type waiter struct {
	after store.ID  // the value must cover this event
	event bool      // its receipt says nothing of this key, so it needs an event of its own
	fresh bool      // and all events up to
	upTo  *store.ID // the stream's end when it began

	done  chan struct{}
	value *store.Value
	err   error
}

// sum is the one request that serves all waiters.
func sum(waiters []*waiter, known *store.Value) store.Need {
	n := store.Need{Known: known}
	for _, me := range waiters {
		n.Event, n.Fresh = n.Event || me.event, n.Fresh || me.fresh
		if n.After.Before(me.after) {
			n.After = me.after
		}
	}
	return n
}

// judge returns what the answer means for this waiter: its value, its error, or neither yet.
func (me *waiter) judge(a store.Answer) (*store.Value, error) {
	if a.Status == store.RequestUnknown {
		return nil, nil
	}
	// In these cases the request added an event, which is now the stream's end.
	if (me.event || a.End.Before(me.after)) && a.Status != store.RequestRefused {
		me.event, me.after = false, a.End
	}
	if me.fresh && me.upTo == nil {
		me.upTo = &a.End
	}
	covered := a.Value != nil && !me.event && !a.Covers.Before(me.after)
	fresh := !me.fresh || a.Value != nil && (me.isMarked(a) && !a.Value.Stale || a.Covers != store.ID{} && !a.Covers.Before(*me.upTo))
	switch {
	case covered && fresh:
		return a.Value, nil
	case a.Status == store.RequestRefused:
		return nil, ErrTooManyRequested
	case a.Status == store.RequestInvalid:
		return nil, fmt.Errorf("%w: %s", event.ErrInvalid, a.Error)
	case a.Status == store.RequestFailed && !a.Tried.Before(me.after) && (!me.fresh || me.isMarked(a)):
		return nil, fmt.Errorf("%w: %s", ErrRebuildFailed, a.Error)
	}
	return nil, nil
}

// isMarked reports whether ingest has seen every event that a fresh read waits for.
func (me *waiter) isMarked(a store.Answer) bool {
	return a.Unmarked == nil || me.upTo != nil && me.upTo.Before(*a.Unmarked)
}
