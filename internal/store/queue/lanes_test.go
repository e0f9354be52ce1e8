package queue_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// markTenants invalidates the keys, each of the tenant that comes before its slash.
func (f *fixture) markTenants(keys ...string) {
	f.tenant = tenantOf
	f.emitMany(keys)
	f.mark(f.read(len(keys)))
}

func tenantOf(key string) string {
	tenant, _, _ := strings.Cut(key, "/")
	return tenant
}

func (f *fixture) claimKeys(slots int) []string {
	f.pass(time.Millisecond)
	return keysOf(f.take(f.queue, f.newClaim(slots)))
}

func TestTenantsTakeTurnsOneSlotAtATime(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.markTenants("a/1", "a/2", "a/3", "a/4", "b/1", "b/2", "c/1")
		var order []string
		for range 7 {
			order = append(order, f.claimKeys(1)...)
		}
		require.Equal(t, []string{"a/1", "b/1", "c/1", "a/2", "b/2", "a/3", "a/4"}, order)
	})
}

func TestMissesDoNotStarveEvents(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("changed")
		for i := range 5 {
			f.request(strconv.Itoa(i), queue.Need{})
		}
		require.Contains(t, append(f.claimKeys(1), f.claimKeys(1)...), "changed")
	})
}

// BenchmarkTenants reports the time of a claim of 64 keys among tenants that each have one waiting.
func BenchmarkTenants(b *testing.B) {
	for _, tenants := range []int{1000, 100_000} {
		b.Run(strconv.Itoa(tenants), func(b *testing.B) {
			rdb := testenv.StartRedis(b).Client()
			f := newFixture(b.Context(), b, rdb, withClock(rdb), atOnce)
			defer f.reader.Close()
			added := 0
			add := func(n int) {
				keys := make([]string, n)
				for i := range keys {
					keys[i], added = strconv.Itoa(added)+"/1", added+1
				}
				f.markTenants(keys...)
			}
			for added < tenants {
				add(1000)
			}
			for b.Loop() {
				require.Len(b, f.claimKeys(64), 64)
				b.StopTimer()
				add(64)
				b.StartTimer()
			}
		})
	}
}
