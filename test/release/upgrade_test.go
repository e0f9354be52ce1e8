package release

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// A source is an app whose every value is its key's count of changes. Some keys hang, or fail, on demand.
type source struct {
	mu      sync.Mutex
	changes map[string]int
	built   map[string]int // how often, since it was last cleared
	hangs   atomic.Bool
	hung    chan struct{}
}

func (s *source) change(key string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.changes[key]++
}

func (s *source) valueOf(key string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strconv.Itoa(s.changes[key])
}

func (s *source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var batch struct{ Keys []string }
	if r.Method == http.MethodPost {
		_ = json.NewDecoder(r.Body).Decode(&batch)
		answers := map[string]int{}
		s.mu.Lock()
		for _, key := range batch.Keys {
			answers[key] = s.changes[key]
			s.built[key]++
		}
		s.mu.Unlock()
		_ = json.NewEncoder(w).Encode(answers)
		return
	}
	key := strings.TrimPrefix(r.URL.Path, "/")
	value := s.valueOf(key)
	switch {
	case key == "parked":
		http.Error(w, "no such column", http.StatusInternalServerError)
		return
	case key == "running" && s.hangs.Swap(false):
		close(s.hung)
		time.Sleep(time.Second) // its worker is frozen by then, and gets this answer when it wakes
	}
	w.Header().Set("Settle-Tags", "of:"+key)
	_, _ = io.WriteString(w, value)
}

const upgradeYAML = `aggregates:
  many: {debounce: 0s, http: {url: "%[1]s", batch: {size: 500}}}
  board: {debounce: 50ms, max_attempts: 1, tags: true, http: {url: "%[1]s/{key}"}}
  paused: {debounce: 0s, http: {url: "%[1]s/{key}"}}
`

// SETTLE_UPGRADE_KEYS sets how many keys the release stores first.
func TestUpgradeKeepsAllThatTheReleaseWrote(t *testing.T) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("SETTLE_UPGRADE_KEYS"), "1200"))
	require.NoError(t, err)
	t.Run("standalone", func(t *testing.T) {
		server := testenv.StartRedis(t)
		testUpgrade(t, count, server.Client(), server.URL())
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := testenv.StartCluster(t, 0)
		testUpgrade(t, count, cluster.Client(), cluster.URL(), cluster.Env()...)
	})
}

func testUpgrade(t *testing.T, count int, rdb redis.UniversalClient, url string, env ...string) {
	ctx, c, released := t.Context(), client.New(rdb), testenv.ReleasedBinary(t)
	src := &source{changes: map[string]int{}, built: map[string]int{}, hung: make(chan struct{})}
	app := httptest.NewServer(src)
	defer app.Close()
	yaml := fmt.Sprintf(upgradeYAML, app.URL)
	patiently := func(what string, done func() bool) {
		t.Helper()
		require.Eventually(t, done, testenv.Patience+time.Duration(count)*time.Millisecond, 10*time.Millisecond, what)
	}
	change := func(aggregate, key string) event.Receipt {
		src.change(key)
		receipt, err := c.Invalidate(ctx, aggregate, key)
		require.NoError(t, err)
		return receipt
	}
	isStored := func(aggregate, key string) bool {
		return rdb.Exists(ctx, "settle:{"+aggregate+"}:value:"+key).Val() == 1
	}

	// The release stores values, and is frozen with work of every kind in hand.
	old := testenv.NewDaemon(t, url, yaml, env...)
	old.Binary = released
	old.Start()
	old.AwaitReady()
	for first := 0; first < count; first += 1000 {
		var invs []event.Invalidation
		for i := first; i < min(first+1000, count); i++ {
			invs = append(invs, event.Invalidation{Aggregate: "many", Key: strconv.Itoa(i)})
		}
		_, err := c.Emit(ctx, invs...)
		require.NoError(t, err)
	}
	receipt := change("board", "stored")
	for _, key := range []string{"tagged", "running", "parked"} {
		change("board", key)
	}
	change("paused", "waits")
	patiently("the release has stored them", func() bool {
		return rdb.ZCard(ctx, "settle:{many}:keys").Val() == int64(count) && rdb.Exists(ctx, "settle:{many}:work").Val() == 0 && isStored("paused", "waits") &&
			isStored("board", "stored") && isStored("board", "tagged") && isStored("board", "running") && rdb.ZCard(ctx, "settle:{board}:failing").Val() == 1
	})
	pause := testenv.CommandOf(t, released, url, "pause", "paused")
	pause.Env = append(pause.Env, env...)
	require.NoError(t, pause.Run())
	change("paused", "waits")
	before, err := c.Get(ctx, "board", "stored")
	require.NoError(t, err)
	src.hangs.Store(true)
	change("board", "running")
	testenv.Receive(t, src.hung)

	next := testenv.NewDaemon(t, url, yaml, env...)
	next.Start()
	testenv.Until(t, "the new worker says why it waits", func() bool { return strings.Contains(next.Log(), "workers are alive") })
	require.False(t, next.Ready())
	old.Signal(syscall.SIGSTOP)
	src.mu.Lock()
	clear(src.built)
	src.mu.Unlock()
	change("board", "running") // so that the frozen rebuild's result is old
	change("many", "7")

	format := func() string { return rdb.Get(ctx, "settle:{@fleet}:format").Val() }
	patiently("the migration has begun", func() bool { return format() != "1" })
	began := time.Now()
	change("many", "8")
	patiently("the new worker is ready", next.Ready)
	t.Logf("%d keys took %v", count, time.Since(began).Round(time.Millisecond))

	requireFresh := func(aggregate, key string, opts ...client.GetOption) client.Value {
		t.Helper()
		value, err := c.Get(ctx, aggregate, key, append(opts, client.Fresh())...)
		require.NoError(t, err)
		require.Equal(t, src.valueOf(key), string(value.Data), key)
		require.False(t, value.Stale, key)
		return value
	}
	after := requireFresh("board", "stored", client.After(receipt))
	require.Equal(t, before.Version, after.Version)
	require.Equal(t, before.BuiltAt, after.BuiltAt)
	require.Positive(t, rdb.TTL(ctx, "settle:{board}:value:stored").Val())
	requireFresh("board", "running")
	requireFresh("many", "7")
	requireFresh("many", "8")
	requireFresh("many", strconv.Itoa(count-1))
	src.change("tagged")
	_, err = c.InvalidateTag(ctx, "of:tagged")
	require.NoError(t, err)
	requireFresh("board", "tagged")

	s := store.New(rdb, "")
	for aggregate, want := range map[string][2]string{"board": {"parked", "parked"}, "paused": {"waits", "paused"}} {
		testenv.Until(t, want[0]+" is "+want[1], func() bool {
			states, err := queue.Of(s, aggregate).Inspect(ctx, want[0])
			return err == nil && states[0].State == want[1]
		})
	}
	stats, err := queue.Of(s, "many").Stats(ctx)
	require.NoError(t, err)
	require.EqualValues(t, count, stats.Keys)

	// What the release's reads and scripts begin with now fails, and its frozen worker can only stop.
	require.ErrorContains(t, rdb.ZScore(ctx, "settle:{board}:owed", "stored").Err(), "WRONGTYPE")
	old.Signal(syscall.SIGCONT)
	require.NotZero(t, old.Wait())
	require.Contains(t, old.Log(), "upgrade Settle")
	requireFresh("board", "running")
	requireFresh("board", "stored", client.After(change("board", "stored")))
	require.Zero(t, rdb.Exists(ctx, "settle:{board}:work", "settle:{board}:due", "settle:{board}:running", "settle:{board}:tags").Val())
	src.mu.Lock()
	defer src.mu.Unlock()
	require.Equal(t, map[string]int{"7": 1, "8": 1}, src.built, "an unchanged file rebuilds nothing else")
}
