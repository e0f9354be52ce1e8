package store

import (
	"context"

	"github.com/settle/settle/internal/store/script"
)

var progressScript = newScript[script.None, Progress]("progress")

// Progress says how far an aggregate has come with its events. Two readings tell
// whether all that had arrived by the first is done by the second.
type Progress struct {
	Now          Stamp `lua:"now"`
	Paused       bool  `lua:"paused"`
	MixedWirings bool  `lua:"mixed_wirings"`

	// These are of the key that has been owed a rebuild for longest.
	OwedKey   string `lua:"owed_key"`
	OwedSince Stamp  `lua:"owed_since"` // 0 if none is
	Error     string `lua:"error"`
	Parked    bool   `lua:"parked"`

	Held []struct {
		Dependent string `lua:"dependent"`
		Cause     string `lua:"cause"`
	} `lua:"held"`

	Last          string `lua:"last"`     // the ID of the last event
	Unmarked      string `lua:"unmarked"` // the tick of the oldest that has not reached all its keys
	FirstOutgoing string `lua:"first_outgoing"`
	LastOutgoing  string `lua:"last_outgoing"`
}

// Progress takes a reading, in time that does not grow with the aggregate's keys.
func (s *Store) Progress(ctx context.Context, aggregate string) (Progress, error) {
	return progressScript.With(s.keys(aggregate).script(), script.None{}).Run(ctx, s.rdb)
}

// HasMarked reports whether the events that earlier had have reached their keys.
func (p Progress) HasMarked(earlier Progress) bool {
	last, _ := ParseID(earlier.Last)
	return p.Unmarked == "" || last.Before(parseTick(p.Unmarked))
}

// OwesFrom reports whether a key is still owed a rebuild for one of them.
func (p Progress) OwesFrom(earlier Progress) bool {
	return p.OwedSince != 0 && p.OwedSince <= earlier.Now
}

// HasForwarded reports whether what earlier had for its dependents has left.
func (p Progress) HasForwarded(earlier Progress) bool {
	first, hasAny := ParseID(p.FirstOutgoing)
	last, _ := ParseID(earlier.LastOutgoing)
	return !hasAny || last.Before(first)
}
