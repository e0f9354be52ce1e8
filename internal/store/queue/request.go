package queue

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/script"
	"github.com/settle/settle/internal/store/values"
)

// A Need is what the readers of one key ask of Redis, beyond its having a value. See [NeedOf].
type Need struct {
	After state.ID      // have this event covered
	Event bool          // add an event, and have that covered
	Fresh bool          // report how far ingest has come, and wait if the key is owed
	Known *values.Value // spares sending this value again
}

// A Status is how a Request went.
type Status int

// The statuses.
const (
	RequestOK      Status = iota
	RequestUnknown        // no worker has ever run the aggregate
	RequestRefused        // max_requested
	RequestFailed         // the key is backing off or parked
	RequestBroken         // the breaker is open
	RequestFull           // Redis has no room for a key that has no value
	RequestInvalid        // the key does not fit the aggregate
)

// An Answer is a key's state, as its readers need it.
type Answer struct {
	Status     Status
	Error      string
	End        state.ID      // the stream's last ID
	AddedEvent bool          // that ID is at or after an event that the request added
	Covers     state.ID      // the value's rebuild started after this event
	Tried      state.ID      // and the failed rebuild after this one
	Unmarked   *state.ID     // the oldest event that ingest has yet to mark
	AwaitsWalk bool          // the value is void, and the all that will have it rebuilt is yet to be marked
	Value      *values.Value // nil if the key has none
}

// Request reads a key, and asks for a rebuild if it does not meet need. Which value will do for whom is [Demand]'s business.
// It writes nothing if the key is awaited and owed already.
func (q *Queue) Request(ctx context.Context, key string, need Need) (Answer, error) {
	for hasAdded, hasVerified := false, false; ; {
		tx := q.begin()
		value, proof, err := tx.lookAtValue(ctx, key, need)
		if err == nil && proof.IsLost && need.Fresh && !hasVerified {
			if _, err = q.Verify(ctx); err == nil {
				hasVerified = true
				continue
			}
		}
		if errors.Is(err, ErrUnprepared) {
			return Answer{Status: RequestUnknown}, nil
		} else if err != nil {
			return Answer{}, err
		}
		if hasAdded {
			need.After, need.Event = tx.end.ID, false
		}

		var (
			answer        Answer
			seen          = tx.known[key]
			isOvertaken   bool
			isReceiptLost = tx.end.ID.Before(need.After)
			isNearlyFull  = value == nil && q.store.Room(ctx, q.keys.Keys).IsNearlyFull()
		)
		need.Event = need.Event || isReceiptLost
		err = tx.run(ctx, []step{func() {
			e := tx.load(key)
			// The value and the view go with the record that was looked up.
			isOvertaken = e.before.Value != valueIn(seen)
			if !isOvertaken {
				answer = tx.request(&e, value, need, isNearlyFull)
			}
		}}, nil)
		switch {
		case errors.Is(err, errBound):
			answer.Status = RequestRefused
		case err != nil:
			return Answer{}, err
		case isOvertaken:
			continue
		case need.Event && answer.Status != RequestFull:
			hasAdded = true
			continue
		}
		answer.AddedEvent = hasAdded
		if answer.Value != nil {
			record, _ := state.Decode(seen)
			answer.Value.Judge(proof, key, split(tx.known[tagsField(key)]), &record)
		}
		return answer, nil
	}
}

func valueIn(stored string) state.Value {
	record, _ := state.Decode(stored)
	return record.Value
}

// lookAtValue looks up all that a request needs, and returns the value that the key's record describes, if that is there.
// A fresh read takes a new proof, on the same connection: Redis may have gone back just now.
func (tx *transaction) lookAtValue(ctx context.Context, key string, need Need) (*values.Value, *store.Proof, error) {
	read := values.Read{Key: key, NoData: need.Known != nil}
	fields := []string{key, tagsField(key), store.VoidField, noRoomField, breakerField, probeField}
	if need.Fresh {
		fields = append(fields, walksField)
	}
	var (
		walks    []string // the fields of those that were looked up
		mismatch state.Fence
	)
	for {
		var stored *redis.StringCmd
		pipe := tx.store.Redis().Pipeline()
		proved := tx.store.QueueProof(ctx, pipe, tx.Aggregate, need.Fresh)
		if err := tx.lookWith(ctx, pipe, func() { stored = read.Queue(ctx, pipe, tx.keys.Keys) }, slices.Concat(fields, walks)...); err != nil {
			return nil, nil, err
		}
		proof, proofErr := proved()
		value, err := values.Decode(stored)
		switch err = cmp.Or(err, proofErr); {
		case errors.Is(err, script.ErrOutOfOrder):
		case err != nil:
			return nil, nil, err
		case !proof.Survives(tx.cursor):
			tx.store.ForgetProof(tx.Aggregate)
		case tx.number(walksField) != 0 && !slices.Equal(walks, tx.walksOver(key)):
			walks = tx.walksOver(key) // a fresh read does not wait for one to come by its key, whose tags may just have changed
		case value == nil:
			return nil, proof, nil
		case value.Header.Fence != valueIn(tx.known[key]).Fence:
			// A commit has come between the two reads, unless it is so again: then the record was lost.
			if mismatch == value.Header.Fence {
				return nil, proof, nil
			}
			mismatch = value.Header.Fence
		case !read.NoData:
			return value, proof, nil
		case value.HasBytesOf(need.Known):
			value.Data = need.Known.Data
			return value, proof, nil
		default:
			read.NoData = false
		}
	}
}

func (tx *transaction) request(e *entry, value *values.Value, need Need, isNearlyFull bool) Answer {
	a := Answer{End: tx.end.ID, Unmarked: tx.waiting(), Tried: e.Failure.Tried.IDIn(tx.end), Error: e.Failure.Error}
	if value == nil {
		e.LoseValue()
	} else if !e.Value.Exists() { // it has expired just now
		value = nil
	}
	tx.hearWalksEarly(e)

	var after state.Position
	if !need.After.IsZero() && !need.Event {
		after = tx.end.At(need.After)
	}
	isLacking := value == nil || e.Value.IsOutdated || need.Event || e.Value.Covers.Before(after) || need.Fresh && e.OwedSince() != 0
	switch {
	case !isLacking:
	case value == nil && !e.Run.Exists() && (e.IsBusy() && tx.lacksRoom() || !e.IsBusy() && isNearlyFull):
		a.Status = RequestFull
	default:
		tx.await(e, after, need.Event, &a)
	}
	if value != nil {
		a.Value, a.Covers = new(*value), e.Value.Covers.IDIn(tx.end)
		isVoid := e.Value.Covers.Before(state.ParsePosition(tx.known[store.VoidField]))
		a.Value.IsOwed, a.AwaitsWalk = isVoid || e.OwedSince() != 0, need.Fresh && isVoid && e.OwedSince() == 0
	}
	return a
}

func (tx *transaction) await(e *entry, after state.Position, addsEvent bool, a *Answer) {
	if e.Readers.Waiting == 0 {
		tx.bounded, tx.bound = tx.keys.awaited(), e.Policy.MaxRequested
	}
	if addsEvent { // the next look tells its ID
		tx.do(delivery.Command(tx.store, event.Invalidation{Aggregate: tx.Aggregate, Key: e.name})...)
		return
	}
	switch isComing := e.Await(after); {
	case !isComing && e.Failure.Invalid:
		a.Status = RequestInvalid
	case !isComing:
		a.Status = RequestFailed
	case !e.Run.Exists() && tx.nextProbe() > tx.now: // the key is asked for all the same, and may be the probe
		a.Status, a.Error = RequestBroken, "most rebuilds of the aggregate fail, so few are tried: "+tx.breakerError()
	}
	tx.save(e)
}

// Prolong asks for a rebuild that gives a value a new life, unless it has got one since it was read.
func (q *Queue) Prolong(ctx context.Context, key string, value *values.Value) error {
	return q.begin().update(ctx, []string{key}, func(_ int, e *entry) {
		if e.Value.Exists() && e.Value.Expires == value.Header.Expires {
			e.Prolong()
		}
	})
}

// DoneKeys lists the awaited keys that a message of the done channel names.
func DoneKeys(message string) []string { return split(strings.TrimPrefix(message, "+")) }
