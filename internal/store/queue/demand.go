package queue

import (
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/values"
)

// A Demand says which value will do for one waiting read. This file is the whole
// rule of read-your-write.
//
// A claim notes the end of the events stream, and the value that it builds covers
// every event up to there. So each kind of read comes down to an event to cover:
//
//	a plain miss       none; any value will do
//	a receipt          the receipt's event
//	another's receipt  an event that the read adds, since the receipt says nothing of this key
//	a lost receipt     the same, if Redis has lost the event and its stream ends before it
//	fresh              the stream's end when the read began
//
// The last would rebuild a key for the events of others. So it is also met once
// ingest has marked all events up to that end, and none has left the key stale.
type Demand struct {
	after      state.ID // the event to cover
	needsEvent bool     // until one has been added
	fresh      bool
	freshAsOf  *state.ID // the stream's end in the first answer
}

// NewDemand returns the Demand of a read. The receipt may be empty.
func NewDemand(aggregate, key string, receipt event.Receipt, fresh bool) (*Demand, error) {
	d := &Demand{fresh: fresh}
	if receipt == "" {
		return d, nil
	}
	id, isOfThisKey, err := delivery.OpenReceipt(receipt, aggregate, key)
	if isOfThisKey {
		d.after = id
	} else {
		d.needsEvent = true
	}
	return d, err
}

// AddEvent makes the read wait for a rebuild that starts after it has come.
func (d *Demand) AddEvent() { d.needsEvent = true }

// NeedOf returns the one request that serves all demands on a key.
func NeedOf(demands []*Demand, known *values.Value) Need {
	need := Need{Known: known}
	for _, d := range demands {
		need.Event, need.Fresh = need.Event || d.needsEvent, need.Fresh || d.fresh
		if need.After.Before(d.after) {
			need.After = d.after
		}
	}
	return need
}

// A Verdict is what an Answer means for one read.
type Verdict int

// The verdicts.
const (
	Met     Verdict = iota // the answer's value will do
	Waiting                // for a rebuild, whose end is announced on the done channel
	Polling                // for ingest or for a first worker, which announce nothing
	Refused                // too many keys are requested
	Full                   // Redis has no room for the key
	Unfit                  // the key does not fit the aggregate
	Failed                 // the rebuild that would have met the demand has failed, or the breaker is open
)

// Judge takes the answer to a request that included d.
func (d *Demand) Judge(a Answer) Verdict {
	if a.Status == RequestUnknown {
		return Polling
	}
	receiptIsLost := a.End.Before(d.after)
	if a.AddedEvent && (d.needsEvent || receiptIsLost) {
		d.after, d.needsEvent = a.End, false
	}
	if d.fresh && d.freshAsOf == nil {
		d.freshAsOf = &a.End
	}

	switch {
	case a.Value != nil && !a.Value.IsDormant && d.isCovered(a) && d.isFreshEnough(a):
		return Met
	case a.Status == RequestRefused:
		return Refused
	case a.Status == RequestFull:
		return Full
	case a.Status == RequestInvalid:
		return Unfit
	case d.awaitsIngest(a), a.AwaitsWalk:
		return Polling
	case a.Status == RequestBroken, a.Status == RequestFailed && !a.Tried.Before(d.after):
		return Failed
	}
	return Waiting
}

func (d *Demand) isCovered(a Answer) bool { return !d.needsEvent && !a.Covers.Before(d.after) }

func (d *Demand) isFreshEnough(a Answer) bool {
	if !d.fresh {
		return true
	}
	coversTheEnd := a.Covers != state.ID{} && !a.Covers.Before(*d.freshAsOf)
	isUntouched := !d.awaitsIngest(a) && !a.Value.IsOwed
	return coversTheEnd || isUntouched
}

// awaitsIngest reports whether an event that a fresh read must reflect is not yet marked.
func (d *Demand) awaitsIngest(a Answer) bool {
	return d.fresh && a.Unmarked != nil && !d.freshAsOf.Before(*a.Unmarked)
}
