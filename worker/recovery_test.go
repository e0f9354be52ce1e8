package worker_test

import (
	"bytes"
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// strand leaves n events of a key pending on a consumer that never comes back.
func (f *fleet) strand(n int, key string) []redis.XMessage {
	f.Helper()
	_ = f.rdb.XGroupCreateMkStream(f.Context(), events, "settle", "0")
	f.xadd(n, "key", key)
	read, err := f.rdb.XReadGroup(f.Context(), &redis.XReadGroupArgs{Group: "settle", Consumer: "dead", Streams: []string{events, ">"}, Block: -1}).Result()
	require.NoError(f, err)
	return read[0].Messages
}

func TestADeadWorkersEventsAreTakenOverAndStallNoOtherKey(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.strand(3, "stranded")
		c := new(counter)
		f.start(c, worker.MaxWait(time.Hour))
		f.invalidate("k")
		f.settled()
		require.ElementsMatch(f, []string{"k", "stranded"}, c.built())
	})
}

func TestAnotherWorkerReadsWithinTwoSecondsOfTheReadersSilence(t *testing.T) {
	for silent := range 2 { // one of the two is the reader
		t.Run(strconv.Itoa(silent), func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				c := new(counter)
				members := []*member{f.start(c, worker.MaxWait(time.Hour)), f.start(c, worker.MaxWait(time.Hour))}
				time.Sleep(3100 * ms)
				members[silent].cut.Store(true) // its blocked read still swallows the event
				began := time.Now()
				f.invalidate("k")
				f.settled()
				require.Less(f, c.since(began)[0], 2*time.Second)
				require.Equal(f, 1, c.runs())
			})
		})
	}
}

func TestEventsThatAStrangerTookAreMarkedThoughNoneFollows(t *testing.T) {
	inBubble(t, func(f *fleet) {
		c := new(counter)
		f.start(c)
		pipe := f.rdb.TxPipeline()
		pipe.XAdd(f.Context(), &redis.XAddArgs{Stream: events, Values: []string{"key", "k"}})
		pipe.XReadGroup(f.Context(), &redis.XReadGroupArgs{Group: "settle", Consumer: "stranger", Streams: []string{events, ">"}, Block: -1})
		_, err := pipe.Exec(f.Context())
		require.NoError(f, err)
		f.settled()
		require.Equal(f, []string{"k"}, c.built())
	})
}

func TestADeadWorkersKeyComesDueWithItsLease(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.puppet()
		dead := f.start(p)
		f.invalidate("k")
		lost := f.next(p)
		dead.cut.Store(true)
		f.start(p)
		require.Equal(f, 10*time.Second+ms, f.next(p).at.Sub(lost.at))
		require.Error(f, lost.ctx.Err(), "two owners at once")
	})
}

func TestAKeyThatKillsItsWorkerTwiceBacksOff(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Lease = 300 * ms
		f.invalidate("k")
		p := f.puppet()
		for range 2 {
			victim := f.start(p)
			require.Equal(f, 1, f.next(p).Attempt)
			victim.cut.Store(true)
		}
		f.start(p)
		require.Equal(f, 2, f.next(p).Attempt)
		require.Contains(f, f.state("k").Error, "died")
	})
}

func TestADeletedStreamVoidsWhatValuesCover(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		f.start(c)
		require.NoError(f, f.rdb.XAdd(f.Context(), &redis.XAddArgs{Stream: events, ID: "99999999999999-0", Values: []string{"key", "k"}}).Err())
		f.settled()
		require.NoError(f, f.rdb.Del(f.Context(), events).Err())
		f.invalidate("k")
		f.settled()
		require.Equal(f, 2, c.runs())
	})
}

func TestTrimmingKeepsWhatAnotherGroupNeeds(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.xadd(300, "key", "k")
		f.strand(1, "k")
		entries := f.rdb.XRange(f.Context(), events, "-", "+").Val()
		require.NoError(f, f.rdb.XGroupCreate(f.Context(), events, "audit", entries[250].ID).Err())
		f.start(new(counter))
		f.settled()
		f.until("the stream is trimmed", func() bool { return f.rdb.XLen(f.Context(), events).Val() == 51 })
	})
}

func TestADrainFinishesRunningRebuildsAndLeavesNoConsumer(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.ShutdownGrace = time.Hour
		p := f.puppet()
		m := f.start(p)
		f.invalidate("k")
		r := f.next(p)
		var stopping sync.WaitGroup
		stopping.Go(m.stop)
		f.until("the worker is draining", func() bool { return m.Ready() != nil })
		require.NoError(f, r.ctx.Err())
		r.give("v")
		stopping.Wait()
		require.Equal(f, "v", string(f.stored("k").Data))
		require.Empty(f, f.rdb.XInfoConsumers(f.Context(), events, "settle").Val())
		workers, err := registry.Workers(f.Context(), f.store)
		require.NoError(f, err)
		require.Empty(f, workers)
	})
}

func TestPastTheGraceKeysAreHandedBackAtOnce(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Lease, f.opts.ShutdownGrace = time.Hour, short
		p := f.puppet()
		leaving := f.start(p)
		f.invalidate("k")
		f.next(p)
		f.start(p)
		leaving.stop()
		require.Equal(f, worker.Released, f.report().Outcome)
		require.Equal(f, 1, f.next(p).Attempt)
	})
}

func TestAWorkerRefusesANewerFormat(t *testing.T) {
	onBoth(t, func(f *fleet) {
		require.NoError(f, f.rdb.Set(f.Context(), "settle:{@fleet}:format", "3", 0).Err())
		w, err := worker.New(f.rdb, f.opts)
		require.NoError(f, err)
		w.Handle(board, new(counter))
		require.ErrorContains(f, w.Run(f.Context()), "upgrade Settle")
		require.Len(f, f.rdb.Keys(f.Context(), "*").Val(), 1)
	})
}

type lockedLog struct {
	mu sync.Mutex
	bytes.Buffer
}

func (l *lockedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Buffer.Write(p)
}

func TestAnOutageIsLoggedOnceAndHeals(t *testing.T) {
	t.Parallel()
	server, log := testenv.StartRedis(t), new(lockedLog)
	f := newFleet(t, server.Client())
	f.opts.Logger = zerolog.New(log).Level(zerolog.InfoLevel)
	m := f.start(new(counter))
	server.Kill()
	f.until("the worker is not ready", func() bool { return m.Ready() != nil })
	server.Start()
	f.until("the worker is ready", func() bool { return m.Ready() == nil })
	f.invalidate("k")
	f.settled()
	m.stop()
	require.Equal(t, 1, strings.Count(log.String(), `"level":"error"`), log.String())
}

func TestAtMaxmemoryProducersAreRefusedAndTheFleetDrains(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.xadd(100, "key", "k")
	require.NoError(t, f.rdb.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, err := f.client.Invalidate(t.Context(), board, "k")
	require.ErrorContains(t, err, "OOM")
	f.start(new(counter))
	f.settled()
	require.NotNil(t, f.stored("k"))
}

func TestOnlyEventsThatWereTrimmedUnmarkedAreReportedAsLost(t *testing.T) {
	t.Parallel()
	ctx, f := t.Context(), newFleet(t, testenv.StartRedis(t).Client())
	f.start(new(counter))
	f.xadd(5, "key", "k")
	f.settled()
	require.NoError(t, f.rdb.XTrimMaxLen(ctx, events, 0).Err())

	const addAndTrim = "for _ = 1, 3 do redis.call('XADD', KEYS[1], '*', 'key', 'k') end return redis.call('XTRIM', KEYS[1], 'MAXLEN', 0)"
	require.NoError(t, f.rdb.Eval(ctx, addAndTrim, []string{events}).Err())
	f.invalidate("k")
	f.until("the loss is reported", func() bool { return f.stats(board).Rejected > 0 })
	rejected, err := delivery.Rejected(ctx, f.store, board, 10)
	require.NoError(t, err)
	require.Len(t, rejected, 1)
	require.Contains(t, rejected[0].Cause, "3 events were trimmed")
}

func TestEventsTrimmedWhilePendingAreReportedAsLost(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.strand(3, "k")
	require.NoError(t, f.rdb.XTrimMaxLen(t.Context(), events, 0).Err())
	f.start(new(counter))
	f.until("the loss is reported", func() bool {
		rejected, _ := delivery.Rejected(t.Context(), f.store, board, 1)
		return len(rejected) == 1 && strings.Contains(rejected[0].Cause, "events were trimmed")
	})
}

func TestAValueThatRedisRefusesFailsOnlyItsKey(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t, "--proto-max-bulk-len", "1mb").Client())
	f.start(handlers.Func(func(_ context.Context, req handlers.Request) (handlers.Result, error) {
		return handlers.Result{Data: make([]byte, map[string]int{"large": 2 << 20}[req.Key])}, nil
	}))
	f.invalidate("large")
	f.invalidate("small")
	f.until("the large one fails", func() bool { return f.state("large").Failures > 0 })
	f.until("the small one is stored", func() bool { return f.stored("small") != nil })
}

func TestTwoHundredAggregatesWorkOnADefaultClient(t *testing.T) {
	t.Parallel()
	f, c := newFleet(t, testenv.StartRedis(t).Client()), new(counter)
	name := func(i int) string { return board + strings.Repeat("x", i/20) + strings.Repeat("y", i%20) }
	f.startWith(func(w *worker.Worker) {
		for i := range 200 {
			w.Handle(name(i), c, worker.Debounce(0))
		}
	})
	for i := range 200 {
		_, err := f.client.Invalidate(t.Context(), name(i), "")
		require.NoError(t, err)
	}
	f.until("each is built", func() bool { return c.runs() == 200 })
}

func TestAHugeEventCountsAndIsNotKeptAsTheStreamsLastEntry(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		f.start(c)
		f.xadd(1, "key", "k", "reason", strings.Repeat("x", 100_000))
		f.until("it is built and deleted", func() bool { return c.runs() == 1 && f.rdb.XLen(f.Context(), events).Val() == 0 })
		f.invalidate("k")
		f.until("the next is built", func() bool { return c.runs() == 2 })
	})
}

func TestAWorkerAnnouncesItselfBeforeItBuildsOnAnEmptiedRedis(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(counter), worker.Debounce(time.Millisecond))
		time.Sleep(100 * time.Millisecond) // the next heartbeat is far off
		require.NoError(f, f.rdb.FlushAll(f.Context()).Err())
		f.invalidate("k")
		f.report()
		catalog, err := registry.Catalog(f.Context(), f.store)
		require.NoError(f, err)
		require.Contains(f, catalog, board)
	})
}

func TestAnAggregateCanBePausedBeforeItsFirstWorker(t *testing.T) {
	onBoth(t, func(f *fleet) {
		q := queue.Of(store.New(f.rdb, ""), board)
		f.invalidate("k")
		require.NoError(f, q.Pause(f.Context(), true))
		require.True(f, f.stats(board).Paused)
		f.start(new(counter), worker.Debounce(0))
		f.marked()
		require.Equal(f, "paused", f.state("k").State)
		require.NoError(f, q.Pause(f.Context(), false))
		f.settled()
		require.NotNil(f, f.stored("k"))
	})
}
