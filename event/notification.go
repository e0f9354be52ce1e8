package event

import "time"

// A Notification announces a new version of a key's value. It is the payload
// of the aggregate's "rebuilt" stream, Pub/Sub channel and SSE events.
type Notification struct {
	Aggregate string    `json:"aggregate"`
	Key       string    `json:"key"`
	Version   int64     `json:"version"`  // only rises
	BuiltAt   time.Time `json:"built_at"` // by Redis's clock
	Absent    bool      `json:"absent"`   // the handler found nothing for the key
	Reason    string    `json:"reason"`   // the last one given in the burst
	Events    int       `json:"events"`   // a lower bound on the invalidations folded
}
