package worker

import (
	"time"

	"github.com/settle/settle/internal/store"
)

// A readSize is how many entries to ask of each stream. It starts small and grows
// with a backlog, within a budget: Redis can bound a reply only by count, and a
// backlog of huge events must not take one worker after another out of memory.
type readSize struct {
	count, full, bytes int
	changed            time.Time
}

const (
	// A longer read folds more, but other clients wait behind it. So only a backlog
	// that outlasts several reads gets more than briefRead.
	minRead, briefRead, maxRead = 16, 4096, 12288
	readBytes                   = 8 << 20
	// shrinkEvery lets the size last from one beat of a flood to the next.
	shrinkEvery = time.Second
)

// saw takes what one stream returned.
func (s *readSize) saw(entries []store.Entry) {
	if len(entries) >= s.count {
		s.full++
	}
	for _, entry := range entries {
		s.bytes += entry.Size()
	}
}

// next returns the count for the next read.
func (s *readSize) next() int {
	count := min(s.count, briefRead)
	switch {
	case s.full > 0:
		count = max(min(16*s.count, briefRead), s.count*5/4)
		count, s.changed = min(count, max(maxRead/s.full, minRead), 1+s.count*readBytes/(1+s.bytes)), time.Now()
	case time.Since(s.changed) >= shrinkEvery:
		count, s.changed = max(count/2, minRead), time.Now()
	}
	s.count, s.full, s.bytes = count, 0, 0
	return count
}
