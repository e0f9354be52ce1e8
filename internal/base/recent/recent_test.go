package recent_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/recent"
)

// The bubble also fails the test if the cache leaves a goroutine behind.
func TestEntriesThatNobodyReadsDoNotPileUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const hot = -1
		cache := recent.NewCache(1<<20, func(_ int, value string) int { return len(value) })
		cache.Set(hot, "read every second")
		for second := range 600 {
			cache.Set(second, "never read")
			_, isKept := cache.GetIfPresent(hot)
			require.True(t, isKept, "after %d s", second)
			time.Sleep(time.Second)
		}
		require.InDelta(t, 60, cache.EstimatedSize(), 10, "a minute's worth")
	})
}
