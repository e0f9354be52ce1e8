package release

import (
	"context"
	"errors"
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
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// What format 1 handed to its callers for the key "stored". They may have kept it.
const (
	storedVersion = 1798260881546917
	storedReceipt = "1798260881543-0.17e9wbyt74417"
	storedCursor  = "1798260881548-0"
)

// restore runs a file of Redis commands, one a line, whose arguments are quoted.
func restore(t *testing.T, path string) *redis.Client {
	rdb := testenv.StartRedis(t).Client()
	for line := range strings.Lines(read(t, path)) {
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

func TestFormat1IsReadWithNoWorker(t *testing.T) {
	ctx, rdb := t.Context(), restore(t, "test/release/testdata/format1.redis")
	c := client.New(rdb)

	value, err := c.Get(ctx, "board", "stored", client.After(storedReceipt))
	require.NoError(t, err)
	require.Equal(t, "old stored", string(value.Data))
	require.Equal(t, "text/plain", value.ContentType)
	require.EqualValues(t, storedVersion, value.Version)
	require.False(t, value.Stale)

	value, err = c.Get(ctx, "board", "pending")
	require.NoError(t, err)
	require.Equal(t, "old pending", string(value.Data))
	require.True(t, value.Stale)

	_, err = c.Get(ctx, "board", "absent")
	require.ErrorIs(t, err, client.ErrAbsent)

	for update, err := range c.Watch(ctx, "board", client.Resume(storedCursor)) {
		require.NoError(t, err)
		require.Equal(t, "absent", update.Key, "the notification after the cursor")
		break
	}

	failing, err := store.New(rdb, "").Failing(ctx, "board", 10)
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
		w.Handle(name, handler, worker.TTL(0))
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(ctx) })
	defer running.Wait()
	defer stop()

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
			value, err := store.New(rdb, "").Read(ctx, aggregate, key)
			require.NoError(t, err)
			return value != nil && string(value.Data) == "new "+key && value.Version > storedVersion && !value.Stale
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
