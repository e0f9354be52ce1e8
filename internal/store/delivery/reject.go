package delivery

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// rejectionLen bounds each part of a Rejection, in bytes.
const rejectionLen = 2048

// A Rejection is an event that can never be valid, or that was lost.
type Rejection struct {
	Source string    // its ID in the stream, or the route or outbox row that it came from
	Cause  string    // what is wrong
	Event  string    // the start of it
	At     time.Time // set by Rejected
}

// Command returns the XADD that adds r to an aggregate's rejected stream, which keeps about the last thousand.
func (r Rejection) Command(k store.Keys) []any {
	return []any{
		"xadd", k.Rejected(), "maxlen", "~", 1000, "*",
		"source", text.Cut(r.Source, rejectionLen), "cause", text.Cut(r.Cause, rejectionLen), "event", text.Cut(r.Event, rejectionLen),
	}
}

// Rejection returns that of an entry.
func (e Entry) Rejection(cause error) Rejection {
	return Rejection{Source: e.ID.String(), Cause: cause.Error(), Event: describe(e.Fields)}
}

func describe(fields []string) string {
	var b strings.Builder
	for i := 0; i+1 < len(fields) && b.Len() < rejectionLen; i += 2 {
		fmt.Fprintf(&b, "%s=%.1000q ", text.Printable(text.Cut(fields[i], 64)), fields[i+1])
	}
	return strings.TrimSpace(b.String())
}

// Reject adds to an aggregate's rejected stream.
func Reject(ctx context.Context, s *store.Store, aggregate string, r Rejection) error {
	return s.Redis().Do(ctx, r.Command(s.Keys(aggregate))...).Err()
}

// Rejected returns up to limit of an aggregate's rejections, newest first.
func Rejected(ctx context.Context, s *store.Store, aggregate string, limit int) ([]Rejection, error) {
	messages, err := s.Redis().XRevRangeN(ctx, s.Keys(aggregate).Rejected(), "+", "-", int64(limit)).Result()
	rejections := make([]Rejection, len(messages))
	for i, m := range messages {
		id, _ := state.ParseID(m.ID)
		r := &rejections[i]
		r.Source, _ = m.Values["source"].(string)
		r.Cause, _ = m.Values["cause"].(string)
		r.Event, _ = m.Values["event"].(string)
		r.At = state.Time(id.Ms).UTC()
	}
	return rejections, err
}
