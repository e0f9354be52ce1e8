package testenv

import (
	"cmp"
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/embedded"
)

// A Redis is a real server that one test owns.
type Redis struct {
	Addr string
	Dir  string // where it keeps its files
	tb   testing.TB
	args []string
	cmd  *exec.Cmd
}

// RedisServer returns the path of the server to test against:
// SETTLE_TEST_REDIS_SERVER, or else the one that is installed.
func RedisServer(tb testing.TB) string {
	tb.Helper()
	return Program(tb, cmp.Or(os.Getenv("SETTLE_TEST_REDIS_SERVER"), "redis-server"))
}

// StartRedis starts a server with no persistence. args override its settings,
// as in "--appendonly", "yes".
func StartRedis(tb testing.TB, args ...string) *Redis {
	tb.Helper()
	r := &Redis{Addr: FreeAddr(tb), Dir: tb.TempDir(), tb: tb, args: args}
	tb.Cleanup(r.Kill)
	r.Start()
	return r
}

// Start starts the server again after Kill, on the same address and files.
func (r *Redis) Start() {
	r.tb.Helper()
	host, port, _ := net.SplitHostPort(r.Addr)
	logFile := filepath.Join(r.Dir, "redis.log")
	require.NoError(r.tb, os.WriteFile(logFile, nil, 0o600))
	args := append([]string{"--bind", host, "--port", port, "--dir", r.Dir, "--save", "", "--logfile", logFile}, r.args...)
	r.cmd = exec.CommandContext(context.Background(), RedisServer(r.tb), args...)
	require.NoError(r.tb, r.cmd.Start())
	Until(r.tb, "Redis accepts connections", func() bool {
		log, _ := os.ReadFile(logFile)
		require.NotContains(r.tb, string(log), "aborting")
		return strings.Contains(strings.ToLower(string(log)), "ready to accept connections")
	})
}

// Kill ends the server at once, as a crash would.
func (r *Redis) Kill() {
	if r.cmd != nil && r.cmd.Process != nil {
		_ = r.cmd.Process.Kill()
		_ = r.cmd.Wait()
		r.cmd = nil
	}
}

// Process returns the running server, for signals.
func (r *Redis) Process() *os.Process { return r.cmd.Process }

// URL returns the server's address as SETTLE_REDIS_URL takes it.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Client returns a new client with default options, closed when the test ends.
func (r *Redis) Client() *redis.Client { return connect(r.tb, r.Addr) }

func connect(tb testing.TB, addr string) *redis.Client {
	rdb := redis.NewClient(&redis.Options{Addr: addr})
	tb.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// Embedded returns a client of a new in-memory server on a loopback port.
func Embedded(tb testing.TB) *redis.Client {
	tb.Helper()
	server, err := embedded.Listen("127.0.0.1:0")
	require.NoError(tb, err)
	tb.Cleanup(server.Close)
	return connect(tb, server.Addr())
}

// InBubble runs test in a synctest bubble on an in-memory server, where timing
// is exact and waiting is free.
func InBubble(t *testing.T, test func(t *testing.T, rdb *redis.Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		rdb, stop := embedded.InBubble()
		t.Cleanup(func() {
			time.Sleep(time.Minute) // lets idle subscriptions and blocked reads end
			stop()
		})
		test(t, rdb)
	})
}

// OnBoth runs test twice: as InBubble does, and on a real server.
func OnBoth(t *testing.T, test func(t *testing.T, rdb *redis.Client)) {
	t.Helper()
	t.Run("embedded", func(t *testing.T) { InBubble(t, test) })
	t.Run("real", func(t *testing.T) { test(t, StartRedis(t).Client()) })
}
