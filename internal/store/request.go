package store

import (
	"context"
	"strings"
)

var (
	requestScript = step("request")
	prolongScript = step("prolong")
)

// A Need is what the readers of one key wait for, beyond its having a value.
type Need struct {
	After ID     // the value must cover this event
	Event bool   // add an event, for a receipt that says nothing of this key
	Fresh bool   // report how far ingest has come, and wait if the key is owed
	Known *Value // spares sending this value again
}

// How a Request went.
const (
	RequestOK      = "ok"
	RequestUnknown = "unknown" // no worker has ever run the aggregate
	RequestRefused = "refused" // max_requested
	RequestFailed  = "failed"  // the key is backing off or parked
	RequestInvalid = "invalid" // the key does not fit the aggregate
)

// An Answer is a key's state, as its waiters need it.
type Answer struct {
	Status   string
	Error    string
	End      ID     // the stream's last ID; that of the added event, if there is one
	Covers   ID     // the value's rebuild started after this event
	Tried    ID     // and the failed rebuild after this one
	Unmarked *ID    // for Need.Fresh: the oldest event that ingest has yet to mark
	Value    *Value // nil if the key has none
}

// Request reads a key, and asks for a rebuild if it does not meet need.
func (s *Store) Request(ctx context.Context, aggregate, key string, need Need) (Answer, error) {
	var after, known string
	if need.After != (ID{}) {
		after = need.After.tick()
	}
	if need.Known != nil {
		known = need.Known.fence
	}
	r := replyOf(s.run(ctx, requestScript, aggregate, key, after, need.Event, need.Fresh, known))
	a := Answer{
		Status: r.string(), Error: r.string(),
		End: parseTick(r.string()), Covers: parseTick(r.string()), Tried: parseTick(r.string()),
	}
	if tick := r.string(); tick != "" {
		a.Unmarked = new(parseTick(tick))
	}
	stale := r.bool()
	switch stored := r.string(); stored {
	case "":
		return a, r.err
	case "=":
		a.Value = new(*need.Known)
	default:
		if a.Value, r.err = decodeValue([]byte(stored)); r.err != nil {
			return a, r.err
		}
	}
	a.Value.Stale = stale
	return a, nil
}

// Prolong asks for a rebuild that gives a value a new life.
func (s *Store) Prolong(ctx context.Context, aggregate, key string, value *Value) error {
	return s.run(ctx, prolongScript, aggregate, key, int64(value.Expires)).Err()
}

// DoneChannel is where scripts say that rebuilds have ended.
func (s *Store) DoneChannel(aggregate string) string { return s.keys(aggregate).done() }

// DoneKeys lists the awaited keys that a message of the done channel names.
func DoneKeys(message string) []string {
	keys := strings.Split(strings.TrimPrefix(message, "+"), separator)
	return keys[:len(keys)-1]
}
