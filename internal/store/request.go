package store

import (
	"context"
	"strings"

	"github.com/settle/settle/internal/store/script"
)

var (
	requestScript = newScript[requestArgs, requestResults]("request")
	prolongScript = newScript[prolongArgs, script.None]("prolong")
)

// A Need is what the readers of one key ask of Redis, beyond its having a value. See [NeedOf].
type Need struct {
	After ID     // have this event covered
	Event bool   // add an event, and have that covered
	Fresh bool   // report how far ingest has come, and wait if the key is owed
	Known *Value // spares sending this value again
}

// How a Request went.
const (
	RequestOK      = "ok"
	RequestUnknown = "unknown" // no worker has ever run the aggregate
	RequestRefused = "refused" // max_requested
	RequestFailed  = "failed"  // the key is backing off or parked
	RequestBroken  = "broken"  // the breaker is open
	RequestFull    = "full"    // Redis has no room for a key that has no value
	RequestInvalid = "invalid" // the key does not fit the aggregate
)

// An Answer is a key's state, as its readers need it.
type Answer struct {
	Status     string
	Error      string
	End        ID     // the stream's last ID
	AddedEvent bool   // that ID is of an event that the request added
	Covers     ID     // the value's rebuild started after this event
	Tried      ID     // and the failed rebuild after this one
	Unmarked   *ID    // for Need.Fresh: the oldest event that ingest has yet to mark
	Value      *Value // nil if the key has none
}

type (
	requestArgs struct {
		Key      string `lua:"key"`
		After    tick   `lua:"after,optional"`
		AddEvent bool   `lua:"add_event,optional"`
		Fresh    bool   `lua:"fresh,optional"`
		Known    string `lua:"known,optional"`
	}
	requestResults struct {
		Value      string `lua:"value"`
		Status     string `lua:"status"`
		Error      string `lua:"error"`
		AddedEvent bool   `lua:"added_event"`
		Last       string `lua:"last"` // this and the next three are ticks
		Covers     string `lua:"covers"`
		Tried      string `lua:"tried"`
		Unmarked   string `lua:"unmarked"`
		Stale      bool   `lua:"stale"`
		Known      bool   `lua:"known"`
	}
	prolongArgs struct {
		Key     string `lua:"key"`
		Expires Stamp  `lua:"expires"`
	}
)

// Request reads a key, and asks for a rebuild if it does not meet need.
func (s *Store) Request(ctx context.Context, aggregate, key string, need Need) (Answer, error) {
	args := requestArgs{Key: key, AddEvent: need.Event, Fresh: need.Fresh}
	if need.After != (ID{}) {
		args.After = tick(need.After.String())
	}
	if need.Known != nil {
		args.Known = need.Known.fence
	}
	r, err := requestScript.With(s.keys(aggregate).script(), args).Run(ctx, s.rdb)
	if err != nil {
		return Answer{}, err
	}

	a := Answer{
		Status: r.Status, Error: r.Error, AddedEvent: r.AddedEvent,
		End: parseTick(r.Last), Covers: parseTick(r.Covers), Tried: parseTick(r.Tried),
	}
	if r.Unmarked != "" {
		a.Unmarked = new(parseTick(r.Unmarked))
	}
	if r.Value != "" {
		a.Value, err = decodeValue([]byte(r.Value))
	} else if r.Known {
		a.Value = new(*need.Known)
		a.Value.Life.Left = Never // as for a value that was sent
	}
	if a.Value != nil {
		a.Value.Stale = r.Stale
	}
	return a, err
}

// Prolong asks for a rebuild that gives a value a new life.
func (s *Store) Prolong(ctx context.Context, aggregate, key string, value *Value) error {
	_, err := prolongScript.With(s.keys(aggregate).script(), prolongArgs{Key: key, Expires: value.Expires}).Run(ctx, s.rdb)
	return err
}

// DoneChannel is where scripts say that rebuilds have ended.
func (s *Store) DoneChannel(aggregate string) string { return s.keys(aggregate).done() }

// DoneKeys lists the awaited keys that a message of the done channel names.
func DoneKeys(message string) []string {
	keys := strings.Split(strings.TrimPrefix(message, "+"), separator)
	return keys[:len(keys)-1]
}
