package queue

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// void makes every value stale at once, also that of a running rebuild. The all that it adds has them rebuilt, and tells dependents.
func (tx *transaction) void(cause string) {
	tx.do(delivery.Command(tx.store, event.Invalidation{Aggregate: tx.Aggregate, All: true, Reason: cause})...)
	tx.raiseVoid(tx.end.At(tx.end.ID.Next()))
	tx.set(voidedField, store.JSON(store.Void{At: tx.now, Cause: cause}))
	tx.voided = cause
}

func (tx *transaction) raiseVoid(to state.Position) {
	if state.ParsePosition(tx.get(store.VoidField)).Before(to) {
		tx.set(store.VoidField, to.String())
	}
}

// voidForLost also leaves a note where an operator looks for what became of an event.
func (tx *transaction) voidForLost(events int64) {
	cause := store.EventsLost + ", so all keys were invalidated"
	if events > 0 {
		cause = strconv.FormatInt(events, 10) + " " + cause
	}
	tx.do(delivery.Rejection{Source: tx.cursor.String(), Cause: cause}.Command(tx.keys.Keys)...)
	tx.void(store.EventsLost)
}

// Verify voids the aggregate if Redis may have lost changes, and returns a reading from after that.
// Anyone may call it: a settled read cannot wait for a worker to notice.
func (q *Queue) Verify(ctx context.Context) (store.Reading, error) {
	r, err := q.store.Read(ctx, q.Aggregate)
	// One who may not ask for INFO leaves what others have noted.
	learnsHistory := r.StoredHistory.Epoch == 0 || r.StoredHistory.Replication == "" && r.History.Replication != ""
	if err != nil || !r.IsKnown || r.Loss() == "" && !learnsHistory && r.Uncounted == 0 {
		return r, err
	}

	tx := q.asOperator()
	if err := tx.look(ctx, historyField, passedField, cursorField, store.VoidField); err != nil {
		return r, err
	}
	err = tx.run(ctx, nil, func() {
		var stored store.History
		_ = json.Unmarshal([]byte(tx.get(historyField)), &stored)
		isCountCurrent := tx.get(cursorField) == r.Cursor.String() && tx.get(passedField) == passedText(r)
		switch loss := r.Loss(); {
		case stored != r.StoredHistory, loss == store.EventsLost && !isCountCurrent:
			return // another has seen to it, or the next reading tells
		case loss == store.EventsLost:
			tx.voidForLost(r.Uncounted)
		case loss != "":
			tx.void(loss)
		}
		if r.Uncounted != 0 && isCountCurrent {
			tx.set(passedField, strconv.FormatInt(r.Passed+r.Uncounted, 10))
		}
		if r.History.Replication != "" {
			stored.Server = r.History.Server
		}
		stored.Epoch = r.History.Epoch
		tx.set(historyField, store.JSON(stored))
	})
	q.store.ForgetProof(q.Aggregate)
	if err != nil {
		return r, err
	}
	return q.store.Read(ctx, q.Aggregate)
}

func passedText(r store.Reading) string {
	if !r.IsCounted {
		return ""
	}
	return strconv.FormatInt(r.Passed, 10)
}

// skipLost moves the cursor past events of which none is left.
func (tx *transaction) skipLost(ctx context.Context, last state.ID) (wereLost bool, err error) {
	err = tx.run(ctx, nil, func() {
		wereLost = tx.get(cursorField) == tx.cursor.String()
		if wereLost {
			tx.voidForLost(tx.missing)
			tx.advanceCursor(last, max(tx.missing, 0))
		}
	})
	return wereLost, err
}

// advanceCursor counts the entries that it passes. That count beside Redis's own shows a trim, which nothing else does.
func (tx *transaction) advanceCursor(to state.ID, entries int64) {
	if tx.isCounted {
		tx.do("hincrby", tx.keys.State(), passedField, entries)
	}
	tx.set(cursorField, to.String())
}

// A Source is which database a worker has found behind its URL.
type Source struct {
	Identity string
	Found    time.Time
}

type notedSource struct {
	Identity string     `json:"identity"`
	At       state.Time `json:"at"`
}

// noteSource voids the aggregate if its values came from another database, or from this one before it went back.
func (tx *transaction) noteSource(ctx context.Context, ours Source) error {
	return tx.run(ctx, nil, func() {
		var noted notedSource
		_ = json.Unmarshal([]byte(tx.get(sourceField)), &noted)
		found := tx.now.Add(-state.ToMillis(time.Since(ours.Found)))
		if isOthersNewer := found < noted.At; ours.Identity == "" || noted.Identity == ours.Identity || isOthersNewer {
			return
		}
		if noted.Identity != "" {
			tx.void("its database is another one, or has crashed, failed over or been restored")
		}
		tx.set(sourceField, store.JSON(notedSource{Identity: ours.Identity, At: found}))
	})
}
