package values

import (
	"context"
	"encoding/json"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// The rebuilt stream keeps NoticesKept for watchers to resume from, and beyond that what a
// consumer group still needs. MostNotices stops an abandoned group from filling Redis.
const (
	NoticesKept = 10_000
	MostNotices = 250_000
)

// A Notice is a notification with its place in the rebuilt stream.
type Notice struct {
	event.Notification
	ID state.ID
}

// LastNotice returns the ID of an aggregate's newest notification, or the zero ID.
func LastNotice(ctx context.Context, s *store.Store, aggregate string) (state.ID, error) {
	last, err := s.Redis().XRevRangeN(ctx, s.Keys(aggregate).Rebuilt(), "+", "-", 1).Result()
	if err != nil || len(last) == 0 {
		return state.ID{}, err
	}
	id, _ := state.ParseID(last[0].ID)
	return id, nil
}

// Notices returns a page of the notifications after cursor. It reports a gap
// instead if some may be gone: trimmed, or lost with the stream.
func Notices(ctx context.Context, s *store.Store, aggregate string, cursor state.ID) (notices []Notice, gap bool, err error) {
	stream := s.Keys(aggregate).Rebuilt()
	// From the cursor itself: while that entry is there, so are all after it.
	messages, err := s.Redis().XRangeN(ctx, stream, cursor.String(), "+", store.MaxBatch+1).Result()
	switch {
	case err != nil:
		return nil, false, err
	case cursor != state.ID{}:
		if len(messages) == 0 || messages[0].ID != cursor.String() {
			return nil, true, nil
		}
		messages = messages[1:]
	case len(messages) > 0:
		// The stream was empty at the cursor, and is whole unless it has filled up since.
		if length, err := s.Redis().XLen(ctx, stream).Result(); err != nil || length >= NoticesKept {
			return nil, err == nil, err
		}
	}

	notices = make([]Notice, len(messages))
	for i, m := range messages {
		payload, _ := m.Values["payload"].(string)
		notices[i].ID, _ = state.ParseID(m.ID)
		if json.Unmarshal([]byte(payload), &notices[i].Notification) != nil {
			return nil, true, nil //nolint:nilerr // an entry that we cannot read is a gap like any other
		}
	}
	return notices, false, nil
}
