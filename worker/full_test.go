package worker_test

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const mib = 1 << 20

func ofSize(bytes int) handlers.Handler {
	return handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) {
		return handlers.Result{Data: make([]byte, bytes), Changed: true}, nil
	})
}

func (f *fleet) usedMemory() int {
	used, err := strconv.Atoi(f.rdb.InfoMap(f.Context(), "memory").Item("Memory", "used_memory"))
	require.NoError(f, err)
	return used
}

func (f *fleet) setMaxmemory(bytes int) {
	require.NoError(f, f.rdb.ConfigSet(f.Context(), "maxmemory", strconv.Itoa(bytes)).Err())
}

func TestPastAFixedOvershootOnlyRebuildsThatWouldGrowRedisWait(t *testing.T) {
	t.Parallel()
	f, keys := newFleet(t, testenv.StartRedis(t).Client()), numbered("", 300)
	f.start(ofSize(250 << 10))
	_, err := f.client.Get(t.Context(), board, "stored")
	require.NoError(t, err)
	require.NoError(t, queue.Of(f.store, board).Pause(t.Context(), true))
	f.invalidateAll(board, keys)
	f.marked()
	f.emit(event.Invalidation{Prefix: "stored"})
	f.setMaxmemory(8 * mib)
	require.NoError(t, queue.Of(f.store, board).Pause(t.Context(), false))

	f.until("the rest wait", func() bool { s := f.stats(board); return s.NoRoom && s.Running == 0 })
	require.InDelta(t, (8+32)*mib, f.usedMemory(), 4*mib)
	require.False(t, f.stored("stored").IsStale())
	status, err := ops.New(f.store).Status(t.Context())
	require.NoError(t, err)
	require.Contains(t, status.Aggregates[0].Warnings[0], "maxmemory")
	require.Positive(t, status.Aggregates[0].Pending)

	f.setMaxmemory(0)
	f.settled()
	require.EqualValues(t, len(keys)+1, f.stats(board).Keys, "no invalidation was dropped")
}

func TestAValueThatWouldGrowAFullRedisIsNotBuiltOverAndOver(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t).Client())
	var runs atomic.Int64
	f.start(handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) {
		return handlers.Result{Data: make([]byte, 1000*runs.Add(1))}, nil
	}))
	_, err := f.client.Get(t.Context(), board, "k")
	require.NoError(t, err)
	require.NoError(t, f.rdb.SetRange(t.Context(), "ballast", 40*mib, "x").Err())
	require.NoError(t, queue.Of(f.store, board).Pause(t.Context(), true))
	f.invalidate("k")
	f.setMaxmemory(mib)
	require.NoError(t, queue.Of(f.store, board).Pause(t.Context(), false))

	looks := map[string]bool{}
	f.until("it has been looked at twice more", func() bool {
		looks[f.rdb.HGet(t.Context(), stateHash, "\xffno_room").Val()] = true
		delete(looks, "")
		return len(looks) == 3
	})
	require.EqualValues(t, 2, runs.Load())
	require.True(t, f.stored("k").IsStale())
	f.setMaxmemory(0)
	f.settled()
}

func TestMissesAreRefusedWellBeforeProducers(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t, "--maxmemory", "10mb").Client())
	f.start(ofSize(20 << 10))
	var err error
	for i := 0; err == nil; i++ {
		_, err = f.client.Get(t.Context(), board, strconv.Itoa(i))
	}
	require.ErrorIs(t, err, client.ErrFull)
	require.Less(t, f.usedMemory(), 9*mib)
	_, err = f.client.Get(t.Context(), board, "0", client.After(f.invalidate("0")))
	require.NoError(t, err)
}

func TestAnAbsentKeyIsSoonForgottenUnlessItIsWatched(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var exists atomic.Bool
		f.start(handlers.JSON(func(context.Context, handlers.Request) (int, error) {
			if !exists.Load() {
				return 0, handlers.ErrAbsent
			}
			return 7, nil
		}), worker.Lazy())
		_, err := f.client.Get(f.Context(), board, "made up")
		require.ErrorIs(f, err, client.ErrAbsent)

		for update, err := range f.client.WatchKeys(f.Context(), []client.Ref{{Aggregate: board, Key: "watched"}}) {
			require.NoError(f, err)
			if exists.Load() {
				require.False(f, update.Absent)
				break
			}
			time.Sleep(5 * time.Minute)
			require.EqualValues(f, 1, f.stats(board).Keys)
			exists.Store(true)
			f.invalidate("watched")
		}
		time.Sleep(5 * time.Minute)
		require.NotNil(f, f.stored("watched"), "once it exists, it has the ttl of any value")
	})
}

// infoOutsideScripts gives a client, and not its scripts, an INFO that the server knows by another name.
type infoOutsideScripts struct{}

func (infoOutsideScripts) DialHook(next redis.DialHook) redis.DialHook { return next }

func (infoOutsideScripts) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}

func (infoOutsideScripts) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() == "info" {
			cmd.Args()[0] = "outer-info"
		}
		return next(ctx, cmd)
	}
}

func TestMemoryLimitsHoldWhereScriptsMayNotCallInfo(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t, "--rename-command", "info", "outer-info").Client()
	f := newFleet(t, rdb)
	f.hook = infoOutsideScripts{}
	rdb.AddHook(f.hook)
	f.start(ofSize(10))
	require.NoError(t, rdb.SetRange(t.Context(), "ballast", 30*mib, "x").Err())
	misses := 0
	miss := func() error {
		misses++
		_, err := f.client.Get(t.Context(), board, strconv.Itoa(misses))
		return err
	}
	require.NoError(t, miss())

	f.setMaxmemory(f.usedMemory() + 5*mib)
	f.until("misses are refused", func() bool { return errors.Is(miss(), client.ErrFull) })
	require.NoError(t, rdb.Set(t.Context(), "a producer", "still has room", 0).Err())
	f.setMaxmemory(0)
	f.until("misses are built again", func() bool { return miss() == nil })
}
