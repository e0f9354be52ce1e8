package lockmgr_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

func TestOneTryFindsAHeldLockBusy(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		lock := take(t, m, job)
		require.ErrorIs(t, m.Do(t.Context(), job, nothing), lockmgr.ErrBusy)
		require.NoError(t, lockmgr.New(rdb, lockmgr.Namespace("other")).Do(t.Context(), job, nothing))
		require.NoError(t, lock.Release(t.Context()))
		require.Error(t, lock.Context().Err())

		take(t, m, job)
		require.NoError(t, lock.Release(t.Context()))
		require.ErrorIs(t, m.Do(t.Context(), job, nothing), lockmgr.ErrBusy, "a second release frees nothing")
	})
}

func TestEveryNameIsItsOwnLock(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		for _, name := range []string{"", "{", "}", "{}", "a", "{a}", "a}:fence", "a:queue", "%7B", "a b", "a+b", "\xff\x00"} {
			take(t, m, name, lockmgr.Lease(time.Minute))
			require.ErrorIs(t, m.Do(t.Context(), name, nothing), lockmgr.ErrBusy, "%q", name)
		}
		for _, key := range rdb.Keys(t.Context(), "*").Val() {
			require.Regexp(t, `^settle:\{[^{}]+\}(:fence)?$`, key, "one hash tag, for Cluster")
		}
	})
}

func TestBadSettingsAreRefused(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		require.ErrorIs(t, lockmgr.New(rdb).Do(t.Context(), job, nothing, lockmgr.Lease(10)), event.ErrInvalid)
		require.ErrorIs(t, lockmgr.New(rdb, lockmgr.Namespace("{a}")).Do(t.Context(), job, nothing), event.ErrInvalid)
	})
}

func TestTheLockIsRenewedUntilTheFunctionReturns(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		m, failure := lockmgr.New(rdb), errors.New("rolled back")
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		err := m.Do(ctx, job, func(ctx context.Context, _ int64) error {
			time.Sleep(5 * time.Second)
			require.NoError(t, ctx.Err())
			cancel()
			require.Error(t, ctx.Err())
			time.Sleep(5 * time.Second)
			require.ErrorIs(t, m.Do(t.Context(), job, nothing), lockmgr.ErrBusy)
			return failure
		}, lockmgr.Lease(time.Second))
		require.Equal(t, failure, err)
		require.NoError(t, m.Do(t.Context(), job, nothing))
	})
}

func TestAHolderThatIsCutOffIsCancelledBeforeTheNextBegins(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		way := &link{UniversalClient: rdb}
		err := lockmgr.New(way).Do(t.Context(), job, func(ctx context.Context, fence int64) error {
			way.cut.Store(true)
			began := time.Now()
			next := take(t, lockmgr.New(rdb), job, patiently)
			require.InDelta(t, 1200, time.Since(began).Milliseconds(), 5)
			require.ErrorIs(t, context.Cause(ctx), lockmgr.ErrLost)
			require.Greater(t, next.Fence(), fence)
			way.cut.Store(false)
			return nil
		}, lockmgr.Lease(1200*time.Millisecond))
		require.ErrorIs(t, err, lockmgr.ErrLost)
		require.ErrorIs(t, lockmgr.New(rdb).Do(t.Context(), job, nothing), lockmgr.ErrBusy, "only the owner releases")
	})
}

func TestARenewalNoticesThatRedisLostTheLock(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		lock := take(t, lockmgr.New(rdb), job, lockmgr.Lease(3*time.Second))
		require.NoError(t, rdb.FlushAll(t.Context()).Err())
		time.Sleep(time.Second)
		synctest.Wait()
		require.ErrorIs(t, context.Cause(lock.Context()), lockmgr.ErrLost)
	})
}

func TestAShortOutageDoesNotLoseTheLock(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		way := &link{UniversalClient: rdb}
		lock := take(t, lockmgr.New(way), job)
		way.cut.Store(true)
		time.Sleep(8 * time.Second)
		way.cut.Store(false)
		time.Sleep(8 * time.Second)
		require.NoError(t, lock.Release(t.Context()))
	})
}

func TestTheFunctionDoesNotRunOnALeaseThatEndedInTransit(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(&link{UniversalClient: rdb, replyDelay: 2 * time.Second})
		err := m.Do(t.Context(), job, func(context.Context, int64) error {
			t.Error("the function ran without the lock")
			return nil
		}, lockmgr.Lease(time.Second))
		require.ErrorIs(t, err, lockmgr.ErrLost)
	})
}

func TestResentRequestsDoNoHarm(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		way := &link{UniversalClient: rdb}
		m := lockmgr.New(way)
		require.NoError(t, m.Do(t.Context(), job, nothing)) // loads the scripts
		way.resend.Store(true)
		lock := take(t, m, job)
		time.Sleep(time.Minute)
		require.NoError(t, lock.Release(t.Context()))
	})
}

func TestAPanicReleasesTheLock(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		require.PanicsWithValue(t, "boom", func() {
			_ = m.Do(t.Context(), job, func(context.Context, int64) error { panic("boom") })
		})
		require.NoError(t, m.Do(t.Context(), job, nothing))
	})
}

func TestAFixedLeaseEndsWhileItsHolderLives(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		m := lockmgr.New(rdb)
		lock := take(t, m, job, lockmgr.Lease(2*time.Second), lockmgr.NoRenewal())
		take(t, m, job, patiently)
		testenv.Receive(t, lock.Context().Done())
		require.ErrorIs(t, context.Cause(lock.Context()), lockmgr.ErrLost)
		require.ErrorIs(t, lock.Release(t.Context()), lockmgr.ErrLost)
		require.ErrorIs(t, m.Do(t.Context(), job, nothing), lockmgr.ErrBusy, "only the owner releases")
	})
}

func TestFencesRiseEvenAfterRedisLosesItsData(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		var last int64
		for round := range 20 {
			if round == 10 {
				require.NoError(t, rdb.FlushAll(t.Context()).Err())
				time.Sleep(time.Millisecond) // a bubble's clock stands still otherwise
			}
			lock := take(t, lockmgr.New(rdb), job)
			require.Greater(t, lock.Fence(), last)
			last = lock.Fence()
			require.NoError(t, lock.Release(t.Context()))
		}
	})
}

func TestTheHookGetsWaitHoldAndContention(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		events := make(chan lockmgr.Event, 3)
		m := lockmgr.New(rdb, lockmgr.OnEvent(func(e lockmgr.Event) { events <- e }))
		first := take(t, m, job)
		busy := m.Do(t.Context(), job, nothing, lockmgr.Wait(time.Second))
		require.ErrorIs(t, busy, lockmgr.ErrBusy)
		time.AfterFunc(2*time.Second, func() { assert.NoError(t, first.Release(t.Context())) })
		second := take(t, m, job, patiently)
		time.Sleep(4 * time.Second)
		require.NoError(t, second.Release(t.Context()))

		require.Equal(t, lockmgr.Event{Name: job, Contended: true, Waited: time.Second, Err: busy}, <-events)
		require.Equal(t, lockmgr.Event{Name: job, Held: 3 * time.Second}, <-events)
		require.Equal(t, lockmgr.Event{Name: job, Contended: true, Waited: 2 * time.Second, Held: 4 * time.Second}, <-events)
	})
}

func TestAnUncontendedLockAndReleaseAreTwoRoundTrips(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		m, seen, long := lockmgr.New(rdb), new(traffic), lockmgr.Lease(time.Hour)
		require.NoError(t, m.Do(t.Context(), job, nothing)) // connects, and loads the scripts
		rdb.AddHook(seen)
		for _, wait := range []time.Duration{0, time.Second} {
			require.NoError(t, m.Do(t.Context(), job, nothing, long, lockmgr.Wait(wait)))
			require.EqualValues(t, 2, seen.trips.Swap(0), "with a wait of %v", wait)
		}
		require.Zero(t, seen.dials.Load())
		require.Empty(t, rdb.PubSubChannels(t.Context(), "*").Val())
	})
}
