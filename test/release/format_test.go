package release

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/migrate"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// What format 1 handed to its callers for the key "stored". They may have kept it.
const (
	storedVersion = 1798260881546917
	storedReceipt = "1798260881543-0.17e9wbyt74417"
	storedCursor  = "1798260881548-0"
)

// restore runs files of Redis commands, one a line, whose arguments are quoted.
func restore(t *testing.T, paths ...string) *redis.Client {
	rdb, commands := testenv.StartRedis(t).Client(), ""
	for _, path := range paths {
		commands += read(t, path)
	}
	for line := range strings.Lines(commands) {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		name, rest, _ := strings.Cut(line, " ")
		args := []any{name}
		for rest != "" {
			quoted, err := strconv.QuotedPrefix(rest)
			require.NoError(t, err, line)
			arg, _ := strconv.Unquote(quoted)
			args, rest = append(args, arg), strings.TrimSpace(rest[len(quoted):])
		}
		require.NoError(t, rdb.Do(t.Context(), args...).Err(), line)
	}
	return rdb
}

// convert migrates all that Redis holds, as a worker does that handles none of it.
func convert(t *testing.T, rdb *redis.Client) *redis.Client {
	testenv.Until(t, "the data is converted", func() bool {
		err := migrate.Migration{Store: store.New(rdb, ""), Worker: "test", Progress: func(string, int) {}}.Run(t.Context())
		if !errors.Is(err, migrate.ErrWaiting) {
			require.NoError(t, err)
		}
		return err == nil
	})
	return rdb
}

// asStored gives an aggregate the definition that its values were stored under, so that they are not rebuilt for that.
func asStored(t *testing.T, rdb *redis.Client, name string, policies ...worker.Policy) []worker.Policy {
	w, err := worker.New(rdb, worker.Options{Namespace: "scratch"})
	require.NoError(t, err)
	w.Handle(name, handlers.Func(nil), policies...)
	stop := start(t, w)
	testenv.Until(t, "the worker is ready", func() bool { return w.Ready() == nil })
	stop()
	meta := "settle:{" + name + "}:meta"
	require.NoError(t, rdb.HSet(t.Context(), meta, "policy", rdb.HGet(t.Context(), "scratch:{@fleet}:catalog", name).Val()).Err())
	require.NoError(t, rdb.Del(t.Context(), "settle:{"+name+"}:wirings").Err())
	return policies
}

func start(t *testing.T, w *worker.Worker) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(stop)
	return stop
}

func TestBeforeItsMigrationFormat1IsServedAsStaleAndTakesEvents(t *testing.T) {
	ctx, rdb := t.Context(), restore(t, "test/release/testdata/format1.redis")
	c := client.New(rdb)
	value, err := c.Get(ctx, "board", "stored")
	require.NoError(t, err)
	require.Equal(t, "old stored", string(value.Data))
	require.True(t, value.Stale)

	_, err = c.Invalidate(ctx, "board", "stored")
	require.NoError(t, err)
	_, err = c.Get(ctx, "board", "stored", client.Settled())
	require.ErrorIs(t, err, client.ErrFormat)
	require.ErrorContains(t, err, "start one of this release")
}

func mustGet(t *testing.T, rdb *redis.Client, aggregate, key string) *values.Value {
	t.Helper()
	value, err := values.Get(t.Context(), store.New(rdb, ""), aggregate, key)
	require.NoError(t, err)
	return value
}

func TestFormat1IsReadOnceConverted(t *testing.T) {
	ctx, rdb := t.Context(), convert(t, restore(t, "test/release/testdata/format1.redis"))
	c := client.New(rdb)

	value, err := c.Get(ctx, "board", "stored", client.After(storedReceipt))
	require.NoError(t, err)
	require.Equal(t, "old stored", string(value.Data))
	require.Equal(t, "text/plain", value.ContentType)
	require.EqualValues(t, storedVersion, value.Version)
	require.Equal(t, "backlog", value.Unproved.Cause, "its stream has events that no worker has marked")
	require.False(t, mustGet(t, rdb, "board", "stored").IsOwed)

	value, err = c.Get(ctx, "board", "pending")
	require.NoError(t, err)
	require.Equal(t, "old pending", string(value.Data))
	require.True(t, mustGet(t, rdb, "board", "pending").IsOwed)

	_, err = c.Get(ctx, "board", "absent")
	require.ErrorIs(t, err, client.ErrAbsent)

	for update, err := range c.Watch(ctx, "board", client.Resume(storedCursor)) {
		require.NoError(t, err)
		require.Equal(t, "absent", update.Key, "the notification after the cursor")
		break
	}

	failing, err := queue.Of(store.New(rdb, ""), "board").Failing(ctx, 10)
	require.NoError(t, err)
	causes := map[string]string{}
	for _, key := range failing {
		causes[key.Key] = key.Error
	}
	require.Equal(t, map[string]string{"failing": "the database is down", "parked": "no such column"}, causes)

	article, err := cache.New[string](c, "article", time.Hour).Fetch(ctx, "7", func(context.Context, string) (string, error) {
		return "", errors.New("the entry was not found")
	})
	require.NoError(t, err)
	require.Equal(t, "old article", article)
}

func TestFormat1IsDrained(t *testing.T) {
	rdb := restore(t, "test/release/testdata/format1.redis")
	type rebuild struct {
		reason          string
		events, attempt int
	}
	var (
		mu       sync.Mutex
		rebuilds = map[string][]rebuild{}
	)
	handler := handlers.Func(func(_ context.Context, req handlers.Request) (handlers.Result, error) {
		mu.Lock()
		defer mu.Unlock()
		name := req.Aggregate + "/" + req.Key
		rebuilds[name] = append(rebuilds[name], rebuild{req.Reason, req.Events, req.Attempt})
		return handlers.Result{Data: []byte("new " + req.Key)}, nil
	})
	w, err := worker.New(rdb, worker.Options{})
	require.NoError(t, err)
	aggregates := []string{"board", "report", "paused"}
	for _, name := range aggregates {
		w.Handle(name, handler, asStored(t, rdb, name, worker.TTL(0))...)
	}
	ctx := t.Context()
	start(t, w)

	want := map[string][]rebuild{
		"board/pending": {{"solve", 3, 1}}, "board/running": {{"solve", 1, 1}}, "board/failing": {{"solve", 1, 2}},
		"board/team/1": {{"renamed", 1, 1}}, "board/delivered": {{"solve", 1, 1}}, "board/unread": {{"solve", 1, 1}},
		"report/stored": {{"", 1, 1}},
	}
	c := client.New(rdb)
	for name := range want {
		aggregate, key, _ := strings.Cut(name, "/")
		// A read could ask for the very rebuild that it waits for.
		testenv.Until(t, name+" is rebuilt", func() bool {
			value, err := values.Get(ctx, store.New(rdb, ""), aggregate, key)
			require.NoError(t, err)
			return value != nil && string(value.Data) == "new "+key && value.Version > storedVersion && !value.IsStale()
		})
	}
	mu.Lock()
	require.Equal(t, want, rebuilds, "the stored, absent, parked and paused keys are left alone")
	mu.Unlock()

	receipts, err := c.Emit(ctx, event.Invalidation{Aggregate: "board", Key: "parked"})
	require.NoError(t, err)
	value, err := c.Get(ctx, "board", "parked", client.After(receipts[0]))
	require.NoError(t, err)
	require.Equal(t, "new parked", string(value.Data))
}

func TestWhatWasAddedToFormat1IsDrained(t *testing.T) {
	rdb := restore(t, "test/release/testdata/format1.redis", "test/release/testdata/format1-additions.redis")
	w, err := worker.New(rdb, worker.Options{})
	require.NoError(t, err)
	w.Handle("shop", handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 1, nil }),
		worker.TTL(0), worker.KeyPattern(`(?P<org>\w+)/.*`), worker.OnChange(event.Target{Aggregate: "summary", Key: "{org}"}))
	ctx := t.Context()
	start(t, w)

	for _, key := range []string{"acme/event", "acme/bulk", "acme/now", "acme/retry"} {
		testenv.Until(t, key+" is built", func() bool { return rdb.Exists(ctx, "settle:{shop}:value:"+key).Val() == 1 })
	}
	for _, told := range [][2]string{{"summary", "key:unbuilt"}, {"summary", "key:held"}, {"retired", "all:1"}} {
		testenv.Until(t, told[0]+" is told "+told[1], func() bool {
			return strings.Contains(fmt.Sprint(rdb.XRange(ctx, "settle:{"+told[0]+"}:events", "-", "+").Val()), told[1])
		})
	}
	testenv.Until(t, "no lane is left", func() bool { return len(rdb.Keys(ctx, "settle:{shop}:lane:*").Val()) == 0 })
}

func TestWhatWasAddedToFormat1IsReadOnceConverted(t *testing.T) {
	ctx := t.Context()
	rdb := convert(t, restore(t, "test/release/testdata/format1.redis", "test/release/testdata/format1-additions.redis"))
	s := store.New(rdb, "")

	states, err := queue.Of(s, "roster").Inspect(ctx, "1")
	require.NoError(t, err)
	require.Equal(t, []string{"team:1", "user:1"}, states[0].Tags)

	stats, err := queue.Of(s, "roster").Stats(ctx)
	require.NoError(t, err)
	audits := stats.Audits
	require.Equal(t, map[string]int64{"right": 3, "wrong": 1}, audits.Counts)
	require.Equal(t, "1", audits.LastWrong.Key)

	turn, err := fleet.TakeTurn(ctx, s, s.Keys("roster"), "audits:turn", "test", time.Minute)
	require.NoError(t, err)
	require.False(t, turn, "another worker has this period")

	paths, err := fleet.ReadPaths(ctx, s, fleet.AllPasses)
	require.NoError(t, err)
	require.Len(t, paths.All, 1)
	require.Equal(t, fleet.Dependency{Kind: fleet.OutboxDependency, Name: "main", Targets: []string{""}}, paths.All[0].Dependency)
	require.EqualValues(t, 1798370775287887, paths.Asked)

	shapes, err := fleet.SchemaHashes(ctx, s, "main")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"roster query 0a1b2c3d": "0123456789abcdef"}, shapes)

	_, rejoining, err := fleet.AskBarrier(ctx, s, 0)
	require.NoError(t, err)
	require.Greater(t, rejoining, time.Minute)
}

func TestATagStoredInFormat1StillReachesItsKey(t *testing.T) {
	rdb := restore(t, "test/release/testdata/format1.redis", "test/release/testdata/format1-additions.redis")
	c := client.New(rdb)
	// Before any worker starts, so that only the stored list can say which aggregates have tags.
	_, err := c.InvalidateTag(t.Context(), "user:1")
	require.NoError(t, err)

	w, err := worker.New(rdb, worker.Options{})
	require.NoError(t, err)
	handler := handlers.BatchJSON(10, func(context.Context, []handlers.Request) (map[string]string, error) {
		return map[string]string{"1": "new", "2": "new"}, nil
	})
	warm := func(context.Context) iter.Seq2[string, error] {
		t.Error("the aggregate was warmed again")
		return func(func(string, error) bool) {}
	}
	w.Handle("roster", handler, append(asStored(t, rdb, "roster", worker.TTL(0), worker.Debounce(0), worker.Concurrency(1), worker.Tags("team:{key}")), worker.WarmFrom("teams", warm))...)
	ctx := t.Context()
	start(t, w)

	testenv.Until(t, "the key with the tag is rebuilt", func() bool {
		value, err := c.Get(ctx, "roster", "1", client.NoWait())
		require.NoError(t, err)
		return string(value.Data) == `"new"`
	})
	other, err := c.Get(ctx, "roster", "2", client.Fresh())
	require.NoError(t, err)
	require.Equal(t, "old 2", string(other.Data))
	require.Zero(t, rdb.Exists(ctx, "settle:{roster}:tags", "settle:{roster}:tags:heard", "settle:{roster}:tags:heard:at").Val())
}
