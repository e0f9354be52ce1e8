package fault

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// The gauges that must stay flat, and by how much each may wander.
var gauges = [...]struct {
	name         string
	unit, wander float64
}{
	{"worker goroutines", 1, 10},
	{"worker open files", 1, 20},
	{"worker heap, MiB", 1 << 20, 4},
	{"worker resident memory, MiB", 1 << 20, 8},
	{"Redis memory outside the capped streams, MiB", 1 << 20, 2},
}

// A sample holds each gauge at the end of a round.
type sample [len(gauges)]float64

func (r *run) sample() sample {
	ctx := r.t.Context()
	number := func(name, text string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + `[ :](\S+)`).FindStringSubmatch(text)
		if match == nil {
			r.t.Errorf("no %s in %.200q", name, text)
			return 0
		}
		n, _ := strconv.ParseFloat(match[1], 64)
		return n
	}
	metrics := string(r.request(ctx, survivor, http.MethodGet, "/metrics", nil).body)
	var used float64
	for _, master := range r.masters() {
		// Buffers for clients and replicas come and go with the faults.
		info := master.Info(ctx, "memory").Val()
		used += number("used_memory", info) - number("mem_clients_normal", info) - number("mem_total_replication_buffers", info)
	}
	return sample{
		number("go_goroutines", metrics), number("process_open_fds", metrics), number("go_memstats_heap_inuse_bytes", metrics),
		number("process_resident_memory_bytes", metrics), used - r.cappedBytes(),
	}
}

// cappedBytes measures the streams that may take a whole run to fill, and holds them to their caps.
func (r *run) cappedBytes() (bytes float64) {
	for _, aggregate := range r.everyAggregate() {
		for stream, most := range map[string]int64{"rebuilt": 10_000, "rejected": 1000} {
			name := redisKey(aggregate, stream)
			testenv.Until(r.t, "a sweep has trimmed "+name, func() bool { return r.rdb.XLen(r.t.Context(), name).Val() <= most+entriesPerNode })
			bytes += float64(r.rdb.MemoryUsage(r.t.Context(), name, 0).Val())
		}
	}
	return bytes
}

func (r *run) masters() (all []*redis.Client) {
	var mu sync.Mutex
	require.NoError(r.t, r.eachMaster(r.t.Context(), func(_ context.Context, c *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		all = append(all, c)
		return nil
	}))
	return all
}

// requireFlatResources compares the last third of the run with the middle one;
// in the first, pools are still filling.
func (r *run) requireFlatResources() {
	const enough = 15 // rounds in a third
	third := len(r.samples) / 3
	if third == 0 {
		return
	}
	for g, gauge := range gauges {
		var medians [3]float64
		for i := range medians {
			var values []float64
			for _, s := range r.samples[i*third : (i+1)*third] {
				values = append(values, s[g]/gauge.unit)
			}
			medians[i] = median(values)
		}
		r.t.Logf("%s, median of each third: %.1f", gauge.name, medians)
		if third >= enough {
			require.LessOrEqual(r.t, medians[2], 1.1*medians[1]+gauge.wander, "%s grows", gauge.name)
		}
	}
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

// requireNothingLeftPerKey waits out the ttl. The capped streams may still name keys.
func (r *run) requireNothingLeftPerKey() {
	ctx := r.t.Context()
	var left []string
	var keys int
	// A value that was read may be rebuilt once more, and so live twice.
	for deadline := time.Now().Add(2*ttl + testenv.Patience); pause(ctx, lease/2); {
		r.purgeEdges() // again, since an on_change that was on its way builds its key anew
		left, keys = nil, 0
		for _, master := range r.masters() {
			for _, name := range master.Keys(ctx, "*").Val() {
				keys++
				if text := name + " " + contents(ctx, master, name); strings.Contains(text, keyMark) {
					left = append(left, fmt.Sprintf("%.300s", text))
				}
			}
		}
		if len(left) == 0 || time.Now().After(deadline) {
			break
		}
	}
	require.Empty(r.t, left, "Redis still holds these, though every ttl has passed")
	var entries int64
	testenv.Until(r.t, "the streams of events are trimmed", func() bool {
		entries = 0
		for _, aggregate := range r.everyAggregate() {
			entries += r.rdb.XLen(ctx, redisKey(aggregate, "events")).Val()
		}
		return entries <= int64(len(r.everyAggregate()))*entriesPerNode
	})
	r.t.Logf("after the ttl: nothing per key; %d Redis keys, %d events in the streams", keys, entries)
}

// entriesPerNode is the most that an approximate trim leaves behind.
const entriesPerNode = 100

func contents(ctx context.Context, c *redis.Client, name string) string {
	switch c.Type(ctx, name).Val() {
	case "string":
		return c.Get(ctx, name).Val()
	case "hash":
		return fmt.Sprint(c.HGetAll(ctx, name).Val())
	case "zset":
		return fmt.Sprint(c.ZRange(ctx, name, 0, -1).Val())
	case "set":
		return fmt.Sprint(c.SMembers(ctx, name).Val())
	case "list":
		return fmt.Sprint(c.LRange(ctx, name, 0, -1).Val())
	}
	return ""
}
