package lockmgr_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

func TestWaitersAreServedInOrderOfArrival(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		managers := []*lockmgr.Manager{lockmgr.New(rdb), lockmgr.New(rdb), lockmgr.New(rdb)}
		first, served := take(t, managers[0], job), make(chan int, 10)
		var waiters sync.WaitGroup
		defer waiters.Wait()
		for i := range cap(served) {
			waiters.Go(func() {
				assert.NoError(t, managers[i%3].Do(t.Context(), job, func(context.Context, int64) error {
					served <- i
					return nil
				}, patiently))
			})
			awaitWaiters(t, rdb, i+1)
		}
		require.NoError(t, first.Release(t.Context()))
		take(t, managers[0], job, patiently)
		require.Len(t, served, cap(served), "the last holder went to the back")
		for i := range cap(served) {
			require.Equal(t, i, <-served)
		}
	})
}

func TestContendersNeverOverlap(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		var (
			inside, last atomic.Int64
			contenders   sync.WaitGroup
		)
		for range 6 {
			m := lockmgr.New(rdb)
			contenders.Go(func() {
				for range 5 {
					assert.NoError(t, m.Do(t.Context(), job, func(ctx context.Context, fence int64) error {
						defer inside.Add(-1)
						assert.EqualValues(t, 1, inside.Add(1))
						assert.Less(t, last.Swap(fence), fence)
						return rdb.Ping(ctx).Err()
					}, patiently))
				}
			})
		}
		contenders.Wait()
	})
}

func TestAWaiterWakesOnReleaseAndDoesNotSpin(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		const held = 10*time.Second + 123*time.Millisecond
		first, seen := take(t, lockmgr.New(rdb), job, lockmgr.Lease(time.Hour)), new(traffic)
		rdb.AddHook(seen)
		time.AfterFunc(held, func() { assert.NoError(t, first.Release(t.Context())) })
		began := time.Now()
		take(t, lockmgr.New(rdb), job, patiently)
		require.Equal(t, held, time.Since(began))
		require.Less(t, seen.trips.Load(), int64(40))
	})
}

func TestAWaiterThatGivesUpHoldsNobodyUp(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		first, began := take(t, m, job), time.Now()
		require.ErrorIs(t, m.Do(t.Context(), job, nothing, lockmgr.Wait(1234*time.Millisecond)), lockmgr.ErrBusy)
		require.Equal(t, 1234*time.Millisecond, time.Since(began))

		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, m.Do(ctx, job, nothing, patiently), context.DeadlineExceeded)
		require.NoError(t, first.Release(t.Context()))
		require.NoError(t, m.Do(t.Context(), job, nothing))
	})
}

// strand leaves a waiter in the queue that cannot say that it has gone.
func strand(t *testing.T, rdb *redis.Client) {
	way, gone := &link{UniversalClient: rdb}, make(chan error)
	go func() { gone <- lockmgr.New(way).Do(t.Context(), job, nothing, patiently) }()
	awaitWaiters(t, rdb, 1)
	way.cut.Store(true)
	require.ErrorIs(t, testenv.Receive(t, gone), errCut)
}

func TestADeadWaiterLosesItsPlace(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		first := take(t, m, job)
		strand(t, rdb)
		require.NoError(t, first.Release(t.Context()))
		require.ErrorIs(t, m.Do(t.Context(), job, nothing), lockmgr.ErrBusy, "one try does not jump the queue")
		take(t, m, job, lockmgr.Wait(2500*time.Millisecond))
	})
}

func TestNothingStaysInRedisForGood(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		lock := take(t, lockmgr.New(rdb), job, lockmgr.Lease(3*time.Second))
		strand(t, rdb)
		require.NoError(t, lock.Release(t.Context()))
		testenv.Until(t, "no key or subscription is left", func() bool {
			keys, err := rdb.Keys(t.Context(), "*").Result()
			require.NoError(t, err)
			return len(keys)+len(rdb.PubSubChannels(t.Context(), "*").Val()) == 0
		})
	})
}
