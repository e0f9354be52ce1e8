package lockmgr_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

const (
	job    = "job"
	jobKey = "settle:{@lock:job}"
)

var (
	patiently = lockmgr.Wait(testenv.Patience)
	errCut    = errors.New("the link is cut")
)

func onBoth(t *testing.T, test func(*testing.T, *redis.Client)) {
	t.Parallel()
	testenv.OnBoth(t, test)
}

func inBubble(t *testing.T, test func(*testing.T, *redis.Client)) {
	t.Parallel()
	testenv.InBubble(t, test)
}

// take returns a lock that is released when the test ends, at the latest.
func take(t *testing.T, m *lockmgr.Manager, name string, opts ...lockmgr.LockOption) *lockmgr.Lock {
	t.Helper()
	lock, err := m.Acquire(t.Context(), name, opts...)
	require.NoError(t, err)
	t.Cleanup(func() { _ = lock.Release(t.Context()) })
	return lock
}

func nothing(context.Context, int64) error { return nil }

func awaitWaiters(t *testing.T, rdb *redis.Client, n int) {
	t.Helper()
	testenv.Until(t, "the waiters have queued", func() bool { return rdb.ZCard(t.Context(), jobKey+":queue").Val() == int64(n) })
}

// A link is one process's way to Redis, on which scripts can be disturbed.
type link struct {
	redis.UniversalClient
	cut, resend atomic.Bool
	replyDelay  time.Duration
}

func (l *link) EvalSha(ctx context.Context, sha string, keys []string, args ...any) *redis.Cmd {
	if l.cut.Load() {
		return redis.NewCmdResult(nil, errCut)
	}
	if l.resend.Load() {
		l.UniversalClient.EvalSha(ctx, sha, keys, args...)
	}
	defer time.Sleep(l.replyDelay)
	return l.UniversalClient.EvalSha(ctx, sha, keys, args...)
}

// traffic counts a client's round trips and new connections.
type traffic struct{ trips, dials atomic.Int64 }

func (c *traffic) DialHook(next redis.DialHook) redis.DialHook {
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		c.dials.Add(1)
		return next(ctx, network, addr)
	}
}

func (c *traffic) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.trips.Add(1)
		return next(ctx, cmd)
	}
}

func (c *traffic) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.trips.Add(1)
		return next(ctx, cmds)
	}
}
