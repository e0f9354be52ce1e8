package store

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store/script"
)

var rejectScript = newScript[Rejection, script.None]("reject")

// rejectionLen bounds each part of a Rejection, in bytes.
const rejectionLen = 2048

// A Rejection is an event that can never be valid, or that was lost.
type Rejection struct {
	Source string    `lua:"source"` // its ID in the stream, or the route or outbox row that it came from
	Cause  string    `lua:"cause"`  // what is wrong
	Event  string    `lua:"event"`  // the start of it
	At     time.Time // set by Rejected
}

func (r Rejection) cut() Rejection {
	return Rejection{Source: text.Cut(r.Source, rejectionLen), Cause: text.Cut(r.Cause, rejectionLen), Event: text.Cut(r.Event, rejectionLen)}
}

func describe(fields []string) string {
	var b strings.Builder
	for i := 0; i+1 < len(fields) && b.Len() < rejectionLen; i += 2 {
		fmt.Fprintf(&b, "%s=%.1000q ", text.Printable(text.Cut(fields[i], 64)), fields[i+1])
	}
	return strings.TrimSpace(b.String())
}

// Reject adds to an aggregate's rejected stream, which keeps about the last thousand.
func (s *Store) Reject(ctx context.Context, aggregate string, r Rejection) error {
	_, err := rejectScript.With(s.keys(aggregate).script(), r.cut()).Run(ctx, s.rdb)
	return err
}

// Rejected returns up to limit of an aggregate's rejections, newest first.
func (s *Store) Rejected(ctx context.Context, aggregate string, limit int) ([]Rejection, error) {
	messages, err := s.rdb.XRevRangeN(ctx, s.keys(aggregate).rejected(), "+", "-", int64(limit)).Result()
	rejections := make([]Rejection, len(messages))
	for i, m := range messages {
		id, _ := ParseID(m.ID)
		r := &rejections[i]
		r.Source, _ = m.Values["source"].(string)
		r.Cause, _ = m.Values["cause"].(string)
		r.Event, _ = m.Values["event"].(string)
		r.At = Stamp(id.Ms).Time()
	}
	return rejections, err
}
