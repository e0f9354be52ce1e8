package main_test

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func TestSIGTERMLetsARunningRebuildCommit(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0").start(1)
	d := f.daemons[0]
	release := f.app.holdNext()
	f.change(1)
	f.app.awaitCalls(t, 1)

	d.Signal(syscall.SIGTERM)
	testenv.Until(t, "the daemon is no longer ready", func() bool { return !d.Ready() })
	status, _ := fetch(d.URL + "/healthz")
	require.Equal(t, http.StatusOK, status)
	release()
	require.Zero(t, d.Wait())
	require.Equal(t, "/1=1", string(f.get("1").Data))
}

func TestAfterTheGraceKeysAreHandedBackWithNoWaitForTheLease(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0, timeout: 10m").start(1, "SETTLE_LEASE=10m", "SETTLE_SHUTDOWN_GRACE=0")
	f.app.holdNext()
	f.change(1)
	f.app.awaitCalls(t, 1)
	f.daemons[0].Stop()
	f.start(1)
	f.app.awaitCalls(t, 2)
}

func TestARedisOutageIsLoggedOnceFailsReadyzAndHeals(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0").start(1)
	d := f.daemons[0]
	f.get("1")
	testenv.Until(t, "the worker has heard that its commit was made", func() bool {
		_, metrics := fetch(d.URL + "/metrics")
		return strings.Contains(metrics, `outcome="stored"} 1`)
	})

	f.redis.Kill()
	testenv.Until(t, "the daemon is no longer ready", func() bool { return !d.Ready() })
	// Long enough for every loop to fail, and more than once.
	since := time.Now()
	testenv.Until(t, "the outage has lasted", func() bool {
		status, _ := fetch(d.URL + "/healthz")
		require.Equal(t, http.StatusOK, status)
		require.False(t, d.Ready())
		return time.Since(since) > 2*registry.HeartbeatEvery
	})

	f.redis.Start()
	d.AwaitReady()
	f.change(1)
	f.app.awaitCalls(t, 2)
	d.Stop()
	require.Len(t, regexp.MustCompile(`"level":"(warn|error)"`).FindAllString(d.Log(), -1), 1)
	for line := range strings.Lines(d.Log()) {
		decode[struct{}](t, line) // nothing bypasses the logger
	}
}

func TestTheDaemonStartsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "warm: [1]")
	f.redis.Kill()
	d := testenv.NewDaemon(t, f.redis.URL(), f.yaml)
	d.Start()
	require.False(t, d.Ready())
	f.redis.Start()
	d.AwaitReady()
	f.app.awaitCalls(t, 1)
}

func TestTheManualsFirstRunWorksAsWritten(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```.*?```console\n(.*?)```").FindStringSubmatch(string(manual))
	require.NotNil(t, blocks)

	url := "redis://" + testenv.FreeAddr(t)
	d := testenv.NewDaemon(t, url, blocks[1])
	d.Args = []string{"--embedded"}
	d.Start()
	d.AwaitReady()
	for _, step := range strings.Split(blocks[2], "$ settle ")[1:] {
		args, want, _ := strings.Cut(step, "\n")
		got := finish(t, withFile(t, testenv.Command(t, url, strings.Fields(args)...), blocks[1]))
		require.Zero(t, got.code, got.stderr)
		require.Equal(t, strings.TrimSpace(want), strings.TrimSpace(got.stdout))
	}

	second := finish(t, withFile(t, testenv.Command(t, url, "run", "--embedded"), blocks[1]))
	require.Equal(t, 1, second.code)
	require.Contains(t, second.stderr, "is taken")
	d.Stop()
}

func TestEveryPolicyOfTheFileReachesTheFleet(t *testing.T) {
	f := newFleet(t, "public: true, debounce: 1ms, max_wait: 2s, leading: true, cooldown: 3ms, timeout: 4s, ttl: 5h, "+
		"refresh: 1h, lazy: true, concurrency: 7, max_requested: 8, max_size: 5").start(1)
	catalog, err := registry.Catalog(t.Context(), store.New(f.redis.Client(), ""))
	require.NoError(t, err)
	board := catalog["board"]
	require.True(t, board.Public && board.Leading && board.Lazy)
	require.Equal(t, `\d+`, board.KeyPattern)
	require.Equal(t, "1 2000 3 4000 18000000 3600000 7 8",
		fmt.Sprint(board.Debounce, board.MaxWait, board.Cooldown, board.Timeout, board.TTL, board.Refresh, board.Concurrency, board.MaxRequested))

	f.get("12")
	_, err = f.client.Get(t.Context(), "board", "123")
	require.ErrorIs(t, err, client.ErrRebuildFailed, "one byte over max_size")
}

func TestRoutesAndOnChangeOfTheFileRun(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	f.yaml = fmt.Sprintf(`
aggregates:
  board: {debounce: 0, http: {url: "%[1]s/{key}"}, on_change: [{aggregate: total}]}
  total: {debounce: 0, http: {url: "%[1]s/total"}}
routes:
  - {stream: app.events, when: {kind: solve}, invalidate: [{aggregate: board, key: "{id}"}]}
`, f.app.URL)
	f.start(1)
	require.NoError(t, f.redis.Client().XAdd(t.Context(), &redis.XAddArgs{Stream: "app.events", Values: []string{"kind", "solve", "id", "9"}}).Err())
	f.app.awaitCalls(t, 2)
	require.Equal(t, "/9=0", f.settle("get", "board", "9").stdout)
	require.Equal(t, "/total=0", f.settle("get", "total").stdout)
	require.Contains(t, f.settle("emit", "total", "9").stderr, "has only the empty key")
	require.Equal(t, 2, f.finalCalls())
}
