// Package topology runs real "settle run" processes on each kind of Redis that
// operators have: Sentinel, Cluster, TLS and a narrow ACL. It also adds and
// removes replicas under load.
package topology

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// A source is the app behind the daemons. Each key's value is a counter.
type source struct {
	url        string
	aggregates []string
	rebuilds   atomic.Int64

	mu       sync.Mutex
	counters map[client.Ref]int
}

func newSource(t *testing.T, aggregates ...string) *source {
	s := &source{aggregates: aggregates, counters: map[client.Ref]int{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		aggregate, key, _ := strings.Cut(r.URL.Path[1:], "/")
		s.mu.Lock()
		count := s.counters[client.Ref{Aggregate: aggregate, Key: key}]
		s.mu.Unlock()
		s.rebuilds.Add(1)
		time.Sleep(20 * time.Millisecond) // a slow query, so that faults meet running rebuilds
		_, _ = fmt.Fprint(w, count)
	}))
	t.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *source) settleYAML() string {
	var yaml strings.Builder
	yaml.WriteString("aggregates:\n")
	for _, name := range s.aggregates {
		fmt.Fprintf(&yaml, "  %[1]s: {debounce: 20ms, http: {url: '%[2]s/%[1]s/{key}'}}\n", name, s.url)
	}
	return yaml.String()
}

func (s *source) change(aggregate, key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counters[client.Ref{Aggregate: aggregate, Key: key}]++
}

// awaitRebuilds waits until the fleet has started n more.
func (s *source) awaitRebuilds(t *testing.T, n int64) {
	t.Helper()
	n += s.rebuilds.Load()
	testenv.Until(t, "the fleet rebuilds", func() bool { return s.rebuilds.Load() >= n })
}

// startLoad changes and invalidates keys until stop is called. Like a careful
// app, it sends an invalidation again until it is accepted.
//
// Every other change goes to one hot key. The rest go to keys that change only
// twice, so that no later event can make up for a lost one.
func (s *source) startLoad(t *testing.T, c *client.Client) (stop func()) {
	var writers sync.WaitGroup
	var stopped atomic.Bool
	for _, aggregate := range s.aggregates {
		writers.Go(func() {
			pace := time.Tick(5 * time.Millisecond)
			for i := 0; !stopped.Load(); i++ {
				key := "hot"
				if i%2 == 0 {
					key = strconv.Itoa(i / 4)
				}
				s.change(aggregate, key)
				for deadline := time.Now().Add(testenv.Patience); ; {
					<-pace
					_, err := c.Invalidate(t.Context(), aggregate, key)
					if err == nil || t.Context().Err() != nil {
						break
					}
					if time.Now().After(deadline) {
						t.Errorf("an invalidation of %s was never accepted: %v", aggregate, err)
						return
					}
				}
			}
		})
	}
	stop = func() {
		stopped.Store(true)
		writers.Wait()
	}
	t.Cleanup(stop)
	return stop
}

// requireFresh waits until the fleet has nothing left to do, and then requires
// that every key already holds its counter.
func (s *source) requireFresh(t *testing.T, rdb redis.UniversalClient) {
	t.Helper()
	redisStore := store.New(rdb, "settle")
	for _, aggregate := range s.aggregates {
		testenv.Until(t, aggregate+" settles", func() bool {
			stats, err := queue.Of(redisStore, aggregate).Stats(t.Context())
			return err == nil && stats.Backlog+stats.Pending+stats.Running == 0
		})
	}
	s.mu.Lock()
	counters := maps.Clone(s.counters)
	s.mu.Unlock()
	require.NotEmpty(t, counters)

	c, asked := client.New(rdb), time.Now()
	for ref, count := range counters {
		value, err := c.Get(t.Context(), ref.Aggregate, ref.Key)
		require.NoError(t, err, ref)
		require.Equal(t, strconv.Itoa(count), string(value.Data), ref)
		require.False(t, value.Stale, ref)
		require.False(t, value.BuiltAt.After(asked), "%v was lost, and only this read rebuilt it", ref)
	}
}

// post sends one invalidation over HTTP and returns the status.
func post(t *testing.T, d *testenv.Daemon, aggregate, key string) int {
	t.Helper()
	body := fmt.Sprintf(`{"aggregate": %q, "key": %q}`, aggregate, key)
	resp, err := http.Post(d.URL+"/v1/invalidations", "application/json", strings.NewReader(body))
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	return resp.StatusCode
}

// settle runs a command with env, which names the Redis, and returns all that it printed.
func settle(t *testing.T, env []string, args ...string) (string, error) {
	t.Helper()
	cmd := testenv.Command(t, "overridden by env", args...)
	cmd.Env = append(cmd.Env, env...)
	out, err := cmd.CombinedOutput()
	return strings.TrimSpace(string(out)), err
}

func mustSettle(t *testing.T, env []string, args ...string) string {
	t.Helper()
	out, err := settle(t, env, args...)
	require.NoError(t, err, "settle %v: %s", args, out)
	return out
}

func eventsKey(aggregate string) string { return "settle:{" + aggregate + "}:events" }
