package server

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"
	"unicode/utf8"

	"github.com/maypok86/otter/v2"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/recent"
	"github.com/settle/settle/internal/base/wire"
)

// framesBytes bounds the encoded events that a Server keeps for its watchers.
const framesBytes = 32 << 20

type frameKey struct {
	event.Notification
	values bool
}

// frames are those that were lately encoded.
type frames struct {
	kept     *otter.Cache[frameKey, []byte]
	encoding flight.Group[frameKey, []byte]
}

func newFrames() *frames {
	const overhead = 512
	return &frames{kept: recent.NewCache(framesBytes, func(_ frameKey, frame []byte) int { return overhead + len(frame) })}
}

// frame returns an update as an SSE event, encoded once for all who watch it.
func (s *Server) frame(ctx context.Context, u client.Update, values bool) ([]byte, error) {
	if u.Reset {
		return fmt.Appendf(nil, "event: reset\ndata: {\"aggregate\":%q}\n\n", u.Aggregate), nil
	}
	key := frameKey{u.Notification, values}
	if frame, ok := s.frames.kept.GetIfPresent(key); ok {
		return frame, nil
	}
	missed := u // a copy, so that only a miss allocates
	return s.frames.encoding.Do(ctx, key, func(context.Context) ([]byte, error) {
		frame, err := encodeFrame(missed, values)
		if err == nil {
			s.frames.kept.Set(key, frame)
		}
		return frame, err
	})
}

// standingFrame returns the event that says that values are unproved, or proved again.
func (sub subscription) standingFrame(p part, u client.Update) ([]byte, error) {
	name, payload := "fresh", struct {
		Aggregate string    `json:"aggregate"`
		Key       *string   `json:"key,omitempty"`
		Prefix    *string   `json:"prefix,omitempty"` // that is watched
		Reason    string    `json:"reason"`
		Cause     string    `json:"cause,omitempty"`
		Since     time.Time `json:"since,omitzero"`
	}{Aggregate: u.Aggregate, Reason: "it is proved again"}
	if u.Standing.IsKey {
		payload.Key = &u.Key
	}
	if !p.isNamed() {
		payload.Prefix = &p.prefix
	}
	if doubt := u.Standing.Doubt; doubt != nil {
		name, payload.Reason, payload.Cause, payload.Since = "stale", sub.who.reasonOf(doubt), doubt.Cause, doubt.Since
	}
	data, err := json.Marshal(payload)
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, data), err
}

// encodeFrame relies on JSON's escaping of line breaks: no key or value can forge an event.
func encodeFrame(u client.Update, values bool) ([]byte, error) {
	payload := struct {
		event.Notification
		Value    any    `json:"value,omitempty"`
		Encoding string `json:"value_encoding,omitempty"`
	}{Notification: u.Notification}
	switch {
	case !values || u.Absent:
	case !utf8.Valid(u.Data):
		payload.Value, payload.Encoding = base64.StdEncoding.EncodeToString(u.Data), "base64"
	case wire.IsJSON(u.ContentType) && json.Valid(u.Data):
		payload.Value = json.RawMessage(u.Data)
	default:
		payload.Value = string(u.Data)
	}
	data, err := json.Marshal(payload)
	return fmt.Appendf(nil, "event: rebuilt\ndata: %s\n\n", data), err
}
