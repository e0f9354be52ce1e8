package cache_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/internal/testenv"
)

var errOutage = errors.New("no route to Redis")

// An outage fails all of a client's commands while it is on.
type outage struct{ on atomic.Bool }

func beginOutage(rdb *redis.Client) *outage {
	o := new(outage)
	o.on.Store(true)
	rdb.AddHook(o)
	return o
}

func (*outage) DialHook(next redis.DialHook) redis.DialHook { return next }

func (o *outage) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if o.on.Load() {
			return errOutage
		}
		return next(ctx, cmd)
	}
}

func (o *outage) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if o.on.Load() {
			return errOutage
		}
		return next(ctx, cmds)
	}
}

func TestWithoutRedisCallersStillShareOneLoad(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		beginOutage(rdb)
		faults := make(chan error, 20)
		c, s := open(rdb, time.Hour, cache.OnError(func(err error) { faults <- err })), gated("v")
		var results []<-chan string
		for range cap(faults) {
			results = append(results, start(t.Context(), c, s))
			time.Sleep(time.Second)
		}
		close(s.gate)
		for _, result := range results {
			require.Equal(t, "v", <-result)
		}
		require.EqualValues(t, 1, s.loads.Load())
		require.ErrorIs(t, testenv.Receive(t, faults), errOutage)
	})
}

func TestAnEvictWinsOverALoadBegunDuringAnOutage(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		down, c, slow := beginOutage(rdb), open(rdb, time.Hour), gated("old")
		start(t.Context(), c, slow)
		time.Sleep(time.Second)
		down.on.Store(false)
		require.NoError(t, c.Evict(t.Context(), key))
		later := start(t.Context(), c, &source{value: "new"})
		synctest.Wait()
		close(slow.gate)
		require.Equal(t, "new", <-later)
	})
}

func TestFetchOutlivesARealRedisUnlessItIsRequired(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, MaxRetries: -1, DialerRetries: 1})
	defer rdb.Close()
	var faults atomic.Int64
	c, s := open(rdb, time.Hour, cache.OnError(func(error) { faults.Add(1) })), gated("v")
	loading := start(t.Context(), c, s)
	s.awaitLoad(t)
	server.Kill()
	close(s.gate)
	require.Equal(t, "v", testenv.Receive(t, loading))
	require.Equal(t, "v", fetch(t.Context(), c, s))
	require.EqualValues(t, 2, faults.Load())

	_, err := open(rdb, time.Hour, cache.RequireRedis()).Fetch(t.Context(), key, s.load)
	assert.Error(t, err)
	assert.EqualValues(t, 2, s.loads.Load())
	assert.Error(t, c.Put(t.Context(), key, "v"))
	assert.Error(t, c.Evict(t.Context(), key))
}
