package client_test

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestG7ReadersOfAColdKeyCauseOneRebuild(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work(worker.Debounce(time.Hour))
		a.work(worker.Debounce(time.Hour))
		release := a.hold()
		var readers sync.WaitGroup
		for range 3 {
			node := client.New(a.rdb)
			for range 100 {
				readers.Go(func() {
					_, err := node.Get(a.Context(), board, "k")
					assert.NoError(a, err)
				})
			}
		}
		a.awaitStats("the rebuild runs", func(s queue.Stats) bool { return s.Running == 1 })
		release()
		readers.Wait()
		a.awaitStats("nothing is left", func(s queue.Stats) bool { return s.Running+s.Runnable+s.Requested == 0 })
		require.EqualValues(a, 1, a.rebuilds.Load())
	})
}

func TestG7ReadersGetTheOldValueMarkedStale(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work()
		a.read("k")
		release := a.hold()
		receipt := a.change("k")
		a.awaitStats("the rebuild runs", func(s queue.Stats) bool { return s.Running == 1 })
		old, err := a.Get(a.Context(), board, "k")
		require.NoError(a, err)
		require.Equal(a, client.Value{Data: []byte("0"), ContentType: "application/json", Version: old.Version, BuiltAt: old.BuiltAt, Stale: true, AsOf: old.AsOf}, old)
		release()
		require.EqualValues(a, 1, a.read("k", client.After(receipt)))
	})
}

func TestG8AReadWithItsReceiptSeesItsWriteOnAnotherNode(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work()
		a.work()
		rounds, other := int64(1000), client.New(a.rdb)
		if strings.HasSuffix(a.Name(), "embedded") {
			rounds = 50 // its Lua is slow under the race detector
		}
		for want := int64(1); want <= rounds; want++ {
			// So that a rebuild that cannot see the write is often running.
			_, err := a.Invalidate(a.Context(), board, "k")
			require.NoError(a, err)
			got, err := client.GetJSON[int64](a.Context(), other, board, "k", client.After(a.change("k")))
			require.NoError(a, err)
			require.Equal(a, want, got)
		}
	})
}

func TestG8ARebuildThatBeganBeforeTheReceiptDoesNotServeIt(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work(worker.Debounce(50 * time.Millisecond))
		release := a.hold()
		a.change("k")
		testenv.Until(a, "the rebuild has read its source", func() bool { return a.rebuilds.Load() == 1 })
		receipt := a.change("k")
		release()
		require.EqualValues(a, 2, a.read("k", client.After(receipt)))
	})
}

func TestG8AReceiptThatSaysNothingOfTheKeyGetsAnEventOfItsOwn(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work()
		_, subject, _ := strings.Cut(string(a.change("k")), ".")
		for _, receipt := range []event.Receipt{a.change("other"), event.Receipt("99999999999999-0." + subject)} {
			a.read("k", client.Fresh())
			want := a.source.Add(1)
			require.Equal(a, want, a.read("k", client.After(receipt)))
		}
		_, err := a.Get(a.Context(), board, "k", client.After("nonsense"))
		require.ErrorIs(a, err, event.ErrInvalid)
	})
}

func TestFreshWaitsForAllEventsSoFarAndRebuildsNothingElse(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work(worker.Debounce(30 * time.Millisecond))
		a.read("k")
		a.source.Add(1)
		_, err := a.Emit(a.Context(), event.Invalidation{Aggregate: board, All: true})
		require.NoError(a, err)
		require.EqualValues(a, 1, a.read("k", client.Fresh()))
		a.change("other")
		require.EqualValues(a, 1, a.read("k", client.Fresh()))
	})
}

func TestAFailedMissIsAnErrorAndIsNotRetriedForItsReaders(t *testing.T) {
	inBubble(t, func(a *app) {
		a.work()
		a.broken.Store(true)
		for range 10 {
			_, err := a.Get(a.Context(), board, "k")
			require.ErrorIs(a, err, client.ErrRebuildFailed)
			require.ErrorContains(a, err, errSource.Error())
		}
		time.Sleep(time.Minute)
		require.EqualValues(a, 1, a.rebuilds.Load())
		a.broken.Store(false)
		a.read("k")
	})
}

func TestEachRefusalHasItsOwnError(t *testing.T) {
	onBoth(t, func(a *app) {
		_, err := a.Get(a.Context(), board, "k")
		require.ErrorIs(a, err, client.ErrNoWorker)

		a.work(worker.KeyPattern(`[a-z]+`), worker.MaxRequested(1))
		value, err := a.Get(a.Context(), board, "absent")
		require.ErrorIs(a, err, client.ErrAbsent)
		require.NotZero(a, value.Version)
		for _, key := range []string{"42", strings.Repeat("k", 513)} {
			_, err = a.Get(a.Context(), board, key)
			require.ErrorIs(a, err, event.ErrInvalid)
		}

		release := a.hold()
		var first sync.WaitGroup
		first.Go(func() { _, _ = a.Get(a.Context(), board, "first") })
		a.awaitStats("a reader waits", func(s queue.Stats) bool { return s.Requested == 1 })
		_, err = a.Get(a.Context(), board, "second")
		require.ErrorIs(a, err, client.ErrTooManyRequested)
		release()
		first.Wait()
		a.read("second")
	})
}

func TestAWaiterWakesAtOnceEvenIfTheFirstHasLeft(t *testing.T) {
	inBubble(t, func(a *app) {
		a.work()
		began, ended := time.Now(), make(chan error, 1)
		time.AfterFunc(300*time.Millisecond, a.hold())
		impatient, cancel := context.WithTimeout(a.Context(), 100*time.Millisecond)
		defer cancel()
		go func() { _, err := a.Get(impatient, board, "k"); ended <- err }()
		time.Sleep(time.Millisecond)
		a.read("k")
		require.Equal(a, 300*time.Millisecond, time.Since(began))
		require.ErrorIs(a, <-ended, context.DeadlineExceeded)
	})
}

func TestAKeyReadSteadilyAcrossFiveLifetimesNeverMisses(t *testing.T) {
	inBubble(t, func(a *app) {
		a.work(worker.TTL(10*time.Second), worker.Lazy())
		a.read("k")
		for range 100 {
			time.Sleep(500 * time.Millisecond)
			stored, err := values.Get(a.Context(), store.New(a.rdb, ""), board, "k")
			require.NoError(a, err)
			require.NotNil(a, stored)
			a.read("k")
		}
		require.InDelta(a, 6, a.rebuilds.Load(), 1)
	})
}

func TestAHitIsOneRoundTrip(t *testing.T) {
	t.Parallel()
	server, count := testenv.StartRedis(t), new(trips)
	newApp(t, server.Client()).work()
	reader := newApp(t, server.Client())
	reader.rdb.AddHook(count)
	reader.read("k")
	reader.read("k") // pipelines have connections of their own to open
	testenv.Until(t, "a read takes one trip", func() bool {
		count.Store(0)
		reader.read("k")
		return count.Load() == 1
	})
}

func TestFiveThousandWaitersUseFewConnectionsAndLeaveNoGoroutine(t *testing.T) {
	server := testenv.StartRedis(t)
	a, reader := newApp(t, server.Client()), newApp(t, server.Client())
	a.work()
	release := a.hold()
	require.NoError(t, reader.rdb.Ping(t.Context()).Err())
	before := []goleak.Option{goleak.IgnoreCurrent(), goleak.IgnoreAnyFunction("github.com/settle/settle/worker.(*reader).run")}

	var readers sync.WaitGroup
	for i := range 5000 {
		readers.Go(func() {
			_, err := reader.Get(t.Context(), board, strconv.Itoa(i%50))
			assert.NoError(t, err)
		})
	}
	a.awaitStats("every key is awaited", func(s queue.Stats) bool { return s.Requested == 50 })
	release()
	readers.Wait()
	pools := reader.rdb.PoolStats()
	require.LessOrEqual(t, int(pools.TotalConns), reader.rdb.Options().PoolSize)
	require.EqualValues(t, 1, pools.PubSubStats.Created)
	require.EqualValues(t, 50, a.rebuilds.Load())
	testenv.Until(t, "the waiters' goroutines have ended", func() bool { return goleak.Find(before...) == nil })
}

func TestEmitSendsNoneUnlessAllAreValid(t *testing.T) {
	onBoth(t, func(a *app) {
		good := event.Invalidation{Aggregate: board, Key: "k"}
		_, err := a.Emit(a.Context(), good, event.Invalidation{Aggregate: board, Key: "k", All: true})
		require.ErrorIs(a, err, event.ErrInvalid)
		require.ErrorContains(a, err, "2 of 2")
		require.Empty(a, a.rdb.Keys(a.Context(), "*").Val())

		receipts, err := a.Emit(a.Context(), good, good, good)
		require.NoError(a, err)
		require.Len(a, receipts, 3)
		require.EqualValues(a, 1, a.rdb.XLen(a.Context(), "settle:{board}:events").Val())
		a.work()
		a.awaitStats("the one entry counts as three", func(s queue.Stats) bool { return s.Events == 3 })
	})
}
