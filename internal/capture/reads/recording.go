package reads

import (
	"context"
	"slices"
	"sync"
)

// A Recording gathers the statements of one run of a Go handler.
type Recording struct {
	mu    sync.Mutex
	reads []Read
}

type recordingKey struct{}

// Record returns a context whose statements go to a new Recording.
func Record(ctx context.Context) (context.Context, *Recording) {
	r := new(Recording)
	return context.WithValue(ctx, recordingKey{}, r), r
}

// RecordingOf returns nil if the context has none.
func RecordingOf(ctx context.Context) *Recording {
	r, _ := ctx.Value(recordingKey{}).(*Recording)
	return r
}

// Add notes a statement.
func (r *Recording) Add(read Read) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reads) <= MostReads {
		r.reads = append(r.reads, read)
	}
}

// Reads returns the statements so far.
func (r *Recording) Reads() ([]Read, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.reads) > MostReads {
		return nil, ErrTooMany
	}
	return slices.Clone(r.reads), nil
}
