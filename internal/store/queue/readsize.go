package queue

import (
	"time"

	"github.com/settle/settle/internal/store/delivery"
)

// A ReadSize is how many entries to ask of each stream. It starts small and grows
// with a backlog, within a budget: Redis can bound a reply only by count, and a
// backlog of huge events must not take one worker after another out of memory.
type ReadSize struct {
	count   int
	changed time.Time

	// Of the last read:
	full  int // streams that had more to give
	bytes int
}

const (
	// A longer read folds more, but other clients wait behind it. So only a backlog
	// that outlasts several reads gets more than briefRead.
	minRead, briefRead, maxRead = 16, 4096, 12288
	readBytes                   = 8 << 20
	// shrinkEvery lets the size last from one read of a flood to the next.
	shrinkEvery = time.Second
)

// Saw takes what one stream returned.
func (s *ReadSize) Saw(entries []delivery.Entry) {
	if len(entries) >= s.count {
		s.full++
	}
	for _, entry := range entries {
		s.bytes += entry.Size()
	}
}

// Next returns the count for the next read.
func (s *ReadSize) Next() int {
	switch {
	case s.full > 0:
		s.count, s.changed = min(s.grown(), s.affordable()), time.Now()
	case time.Since(s.changed) >= shrinkEvery:
		s.count, s.changed = max(min(s.count, briefRead)/2, minRead), time.Now()
	default:
		s.count = min(s.count, briefRead)
	}
	s.full, s.bytes = 0, 0
	return s.count
}

// grown reaches briefRead in two reads, so that a burst is met at once, and maxRead in five more.
func (s *ReadSize) grown() int {
	quickly, slowly := min(16*s.count, briefRead), s.count*5/4
	return max(quickly, slowly)
}

// affordable is the count at which the whole reply stays within maxRead entries
// and readBytes, if the next entries are like the last.
func (s *ReadSize) affordable() int {
	byEntries := max(maxRead/s.full, minRead)
	byBytes := max(s.count*readBytes/max(s.bytes, 1), 1)
	return min(byEntries, byBytes)
}

// HasBacklog reports whether a stream of the last read had more to give.
func (s *ReadSize) HasBacklog() bool { return s.full > 0 }
