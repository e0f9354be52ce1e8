// Package recent makes the caches of what a process has lately served.
package recent

import (
	"time"

	"github.com/maypok86/otter/v2"
)

// unreadFor is how long an entry outlasts its last read. Nothing says when a key expires
// or is purged, so without this a busy process would fill up with values that are gone.
const unreadFor = time.Minute

// NewCache returns a cache of about maxBytes of the entries that are read most. It has no
// goroutine, so it needs no closing: as it takes new entries, it drops those that go unread.
func NewCache[K comparable, V any](maxBytes int, size func(K, V) int) *otter.Cache[K, V] {
	cache := otter.Must(&otter.Options[K, V]{
		MaximumWeight:    uint64(max(maxBytes, 1)),
		Weigher:          func(key K, value V) uint32 { return uint32(size(key, value)) },
		ExpiryCalculator: otter.ExpiryAccessing[K, V](unreadFor),
		Executor:         func(upkeep func()) { upkeep() },
	})
	cache.StopAllGoroutines()
	return cache
}
