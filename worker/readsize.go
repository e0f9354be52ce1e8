package worker

import "github.com/settle/settle/internal/store"

// A readSize is how many entries to ask of each stream. It starts small and grows
// with a backlog, within a budget: Redis can bound a reply only by count, and a
// backlog of huge events must not take one worker after another out of memory.
type readSize struct{ count, full, bytes int }

const (
	minRead   = 16
	maxRead   = 8192
	readBytes = 8 << 20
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
	count := max(s.count*3/4, minRead)
	if s.full > 0 {
		count = min(4*s.count, max(maxRead/s.full, minRead), 1+s.count*readBytes/(1+s.bytes))
	}
	*s = readSize{count: count}
	return count
}
