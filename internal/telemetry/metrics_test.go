package telemetry_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/telemetry"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

// runWorker starts a worker whose one aggregate is "board".
func runWorker(tb testing.TB, rdb *redis.Client, hooks worker.Hooks, handler handlers.Handler, policies ...worker.Policy) (stop func()) {
	w, err := worker.New(rdb, worker.Options{Hooks: hooks})
	require.NoError(tb, err)
	w.Handle("board", handler, policies...)
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(tb, w.Run(ctx)) })
	stop = func() {
		cancel()
		running.Wait()
	}
	tb.Cleanup(stop)
	testenv.Until(tb, "the worker is ready", func() bool { return w.Ready() == nil })
	return stop
}

func add(tb testing.TB, rdb *redis.Client, fields ...string) {
	require.NoError(tb, rdb.XAdd(tb.Context(), &redis.XAddArgs{Stream: "settle:{board}:events", Values: fields}).Err())
}

func newMetrics(rdb *redis.Client) *telemetry.Metrics {
	return telemetry.NewMetrics(store.New(rdb, ""), []string{"board"}, zerolog.Nop())
}

func scrape(tb testing.TB, m *telemetry.Metrics) string {
	response := httptest.NewRecorder()
	m.Handler().ServeHTTP(response, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	require.Equal(tb, http.StatusOK, response.Code)
	return response.Body.String()
}

func awaitSamples(tb testing.TB, m *telemetry.Metrics, samples ...string) {
	tb.Helper()
	for _, sample := range samples {
		testenv.Until(tb, "a scrape has "+sample, func() bool { return strings.Contains(scrape(tb, m), "\nsettle_"+sample+"\n") })
	}
}

var succeed = handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 1, nil })

func TestMetricsFollowTheWork(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	m, s, release := newMetrics(rdb), store.New(rdb, ""), make(chan struct{})
	awaitSamples(t, m, `events_rejected_total{aggregate="board"} 0`, `leases_lost_total{aggregate="board"} 0`)
	stop := runWorker(t, rdb, m.WorkerHooks(), handlers.JSON(func(_ context.Context, req handlers.Request) (int, error) {
		switch req.Key {
		case "key-bad":
			return 0, handlers.Permanent(errors.New("no such column"))
		case "key-slow":
			select {
			case <-release:
			case <-t.Context().Done():
			}
		}
		return 1, nil
	}), worker.Debounce(time.Millisecond))

	for _, key := range []string{"key-good", "key-bad", "key-slow"} {
		add(t, rdb, "key", key)
	}
	add(t, rdb, "all", "perhaps")
	awaitSamples(t, m,
		`events_total{aggregate="board"} 3`, `events_rejected_total{aggregate="board"} 1`,
		`rebuilds_total{aggregate="board",outcome="stored"} 1`, `rebuilds_total{aggregate="board",outcome="failed"} 1`,
		`rebuild_duration_seconds_count{aggregate="board"} 2`, `staleness_seconds_count{aggregate="board"} 1`,
		`pending_keys{aggregate="board"} 2`, `running_keys{aggregate="board"} 1`, `failing_keys{aggregate="board"} 1`,
		`active_keys{aggregate="board"} 1`, `audits_total{aggregate="board",result="wrong"} 0`,
		`runnable_keys{aggregate="board"} 0`, `workers{aggregate="board"} 1`, `redis_up 1`)
	require.NotContains(t, scrape(t, m), "key-", "a key is in a label")
	require.NotContains(t, scrape(t, m), `settle_oldest_wait_seconds{aggregate="board"} 0`+"\n")

	_, err := queue.Of(s, "board").Purge(t.Context(), "key-slow")
	require.NoError(t, err)
	close(release)
	awaitSamples(t, m, `leases_lost_total{aggregate="board"} 1`)

	stop()
	add(t, rdb, "key", "key-good")
	require.NoError(t, queue.Of(s, "board").Pause(t.Context(), true))
	require.NoError(t, fleet.NewReporter(s).Report(t.Context(), fleet.Feed{Kind: "route", Name: "solves", Lag: 7, OldestWait: 1500 * time.Millisecond}))
	require.NoError(t, fleet.NewReporter(s).Report(t.Context(), fleet.Feed{Kind: "outbox", Name: "main", Lag: 9, Error: "refused"}))
	awaitSamples(t, m, `backlog_events{aggregate="board"} 1`, `workers{aggregate="board"} 0`, `paused{aggregate="board"} 1`,
		`route_lag_messages{route="solves"} 7`, `route_oldest_wait_seconds{route="solves"} 1.5`, `route_failing{route="solves"} 0`,
		`outbox_lag_rows{outbox="main"} 9`, `outbox_failing{outbox="main"} 1`)

	manual, err := os.ReadFile("../../docs/monitoring.md")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`# TYPE settle_(\w+)`).FindAllStringSubmatch(scrape(t, m), -1) {
		require.Contains(t, string(manual), "`"+name[1]+"`")
	}
}

func TestMetricsCountReadsAndStreamsOfKnownAggregatesOnly(t *testing.T) {
	rdb := testenv.Embedded(t)
	m := newMetrics(rdb)
	runWorker(t, rdb, worker.Hooks{}, succeed)
	api, err := server.New(rdb, server.Options{Hooks: m.ServerHooks()})
	require.NoError(t, err)
	site := httptest.NewServer(api)
	t.Cleanup(site.Close)
	get := func(path string) *http.Response {
		response, err := site.Client().Get(site.URL + path)
		require.NoError(t, err)
		t.Cleanup(func() { _ = response.Body.Close() })
		return response
	}

	get("/v1/values/board/42")
	get("/v1/values/made-up/42")
	get("/v1/watch?aggregate=made-up")
	stream := get("/v1/watch?aggregate=board")
	awaitSamples(t, m, `reads_total{aggregate="board",result="fresh"} 1`, `watchers{aggregate="board"} 1`)
	require.NotContains(t, scrape(t, m), "made-up", "a caller can add series")
	require.NoError(t, stream.Body.Close())
	awaitSamples(t, m, `watchers{aggregate="board"} 0`)
}

func TestScrapeAnswersWithoutFleetGaugesWhileRedisIsDown(t *testing.T) {
	redisServer := testenv.StartRedis(t)
	rdb := redisServer.Client()
	m := newMetrics(rdb)
	runWorker(t, rdb, m.WorkerHooks(), succeed)()
	require.Contains(t, scrape(t, m), "settle_pending_keys")

	redisServer.Kill()
	text := scrape(t, m)
	require.NotContains(t, text, "settle_pending_keys")
	for _, want := range []string{"\nsettle_redis_up 0\n", "\nsettle_events_total", "\ngo_goroutines "} {
		require.Contains(t, text, want)
	}
}

func BenchmarkScrapeWith200000KeysPending(b *testing.B) {
	const keys = 200_000
	rdb := testenv.StartRedis(b).Client()
	m := newMetrics(rdb)
	runWorker(b, rdb, m.WorkerHooks(), succeed, worker.Debounce(time.Hour))
	invs := make([]event.Invalidation, 10_000)
	for sent := 0; sent < keys; sent += len(invs) {
		for i := range invs {
			invs[i] = event.Invalidation{Aggregate: "board", Key: strconv.Itoa(sent + i)}
		}
		_, err := delivery.Emit(b.Context(), store.New(rdb, ""), invs, 0)
		require.NoError(b, err)
	}
	awaitSamples(b, m, `pending_keys{aggregate="board"} `+strconv.Itoa(keys))

	var slowest time.Duration
	for b.Loop() {
		start := time.Now()
		require.Contains(b, scrape(b, m), "\nsettle_redis_up 1\n")
		slowest = max(slowest, time.Since(start))
	}
	b.ReportMetric(slowest.Seconds()*1000, "slowest-ms")
}
