package worker_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

const ms = time.Millisecond

func TestRebuildsStartExactlyWhenThePolicySays(t *testing.T) {
	type at = []time.Duration
	// The extra millisecond makes up for IDs that are rounded down.
	for name, test := range map[string]struct {
		policies     []worker.Policy
		events, want at
		now          bool
	}{
		"debounce":   {events: at{0, 100 * ms, 200 * ms}, want: at{501 * ms}},
		"two bursts": {events: at{0, 400 * ms}, want: at{301 * ms, 701 * ms}},
		"none":       {policies: []worker.Policy{worker.Debounce(0)}, events: at{0, 10 * ms}, want: at{0, 10 * ms}},
		"now":        {now: true, events: at{0}, want: at{0}},
		"max_wait": {
			policies: []worker.Policy{worker.MaxWait(500 * ms)},
			events:   at{0, 200 * ms, 400 * ms, 600 * ms, 800 * ms, 1000 * ms}, want: at{500 * ms, 1100 * ms},
		},
		"leading": {
			policies: []worker.Policy{worker.Leading()},
			events:   at{0, 100 * ms, 200 * ms, 2000 * ms}, want: at{0, 501 * ms, 2000 * ms},
		},
		"cooldown delays even now, and outlives the value": {
			policies: []worker.Policy{worker.Cooldown(time.Second), worker.TTL(100 * ms)}, now: true,
			events: at{0, 200 * ms, 300 * ms}, want: at{0, 1001 * ms},
		},
		"refresh does not extend life": {
			policies: []worker.Policy{worker.Refresh(time.Second), worker.TTL(2500 * ms)}, now: true,
			events: at{0}, want: at{0, 1000 * ms, 2000 * ms},
		},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				c := new(counter)
				for range 2 {
					f.startWith(func(w *worker.Worker) { w.Handle(board, c, test.policies...) })
				}
				began := time.Now()
				for _, offset := range test.events {
					time.Sleep(offset - time.Since(began))
					f.emit(event.Invalidation{Key: "k", Now: test.now})
				}
				time.Sleep(5 * time.Second)
				require.Equal(f, test.want, c.since(began))
			})
		})
	}
}

func TestBackoffGrowsToAMinuteAndOnlyNowShortensIt(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.puppet()
		f.start(p)
		f.invalidate("k")
		last := f.next(p)
		for least := 250 * ms; least < 3*time.Minute; least *= 2 {
			last.fail(errSource)
			f.report()
			f.invalidate("k")
			next := <-p.runs
			require.GreaterOrEqual(f, next.at.Sub(last.at), min(least, 40*time.Second))
			require.LessOrEqual(f, next.at.Sub(last.at), min(least*3/2, time.Minute))
			last = next
		}
		last.fail(errSource)
		f.report()
		f.emit(event.Invalidation{Key: "k", Now: true})
		require.Equal(f, last.at, f.next(p).at)
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.puppet()
		f.start(p)
		f.invalidate("k")
		first := f.next(p)
		first.fail(handlers.RetryAfter(errSource, 7*time.Second))
		require.Equal(f, 7*time.Second, f.next(p).at.Sub(first.at))
	})
}

func TestAPermanentErrorParksTheKeyUntilItsNextEvent(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p, worker.MaxSize(4))
		f.invalidate("k")
		f.next(p).give("12345")
		require.ErrorContains(f, f.report().Err, "the limit (max_size) is 4")
		require.Equal(f, "parked", f.state("k").State)
		f.invalidate("k")
		f.next(p).give("1234")
		f.settled()
		require.Equal(f, "1234", string(f.stored("k").Data))
	})
}

func TestAtTheTimeoutAHungRebuildFailsAndIsRetried(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Concurrency = 1
		p := f.puppet()
		f.start(p, worker.Timeout(100*ms))
		f.invalidate("k")
		hung := f.next(p)
		require.ErrorIs(f, f.report().Err, context.DeadlineExceeded)
		require.Error(f, hung.ctx.Err())
		require.Equal(f, 2, f.next(p).Attempt)
		hung.give("too late")
		require.Nil(f, f.stored("k"))
	})
}

func TestConcurrencyIsFleetWide(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		for range 3 {
			f.start(p, worker.Concurrency(2), worker.Debounce(0))
		}
		for i := range 8 {
			f.invalidate(strconv.Itoa(i))
		}
		f.marked()
		for range 4 {
			a, b := f.next(p), f.next(p)
			require.EqualValues(f, 2, f.stats(board).Running)
			require.Zero(f, f.stats(board).Runnable, "more replicas would not help")
			require.Empty(f, p.runs)
			a.give("v")
			b.give("v")
		}
		f.settled()
	})
}

func TestAValueOutlivesItsTTLUntilItsSuccessorIsStored(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.puppet()
		f.start(p, worker.TTL(time.Second))
		f.invalidate("k")
		f.next(p).give("old")
		f.invalidate("k")
		slow := f.next(p)
		time.Sleep(5 * time.Second)
		require.Equal(f, "old", string(f.stored("k").Data))
		slow.give("new")
		time.Sleep(999 * ms)
		require.Equal(f, "new", string(f.stored("k").Data))
		time.Sleep(2 * ms)
		require.Nil(f, f.stored("k"))
	})
}

func TestOnceEveryTTLHasPassedRedisHoldsNothingPerKey(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.start(handlers.JSON(func(_ context.Context, req handlers.Request) (int, error) {
			if req.Key == "parks" {
				return 0, handlers.Permanent(errSource)
			}
			return 1, nil
		}), worker.TTL(200*ms), worker.Cooldown(50*ms), worker.Leading(), worker.Refresh(120*ms))
		for _, key := range []string{"a", "b", "parks", "a"} {
			f.invalidate(key)
		}
		f.marked()
		f.until("only the streams and counts are left", func() bool {
			left := 0
			for _, key := range f.rdb.Keys(f.Context(), "settle:{board}:*").Val() {
				if !strings.Contains(key, ":claimed:") && !strings.Contains(key, ":waste:") {
					left++
				}
			}
			return left == len([]string{"events", "rebuilt", "state", "meta", "owed"}) && f.rdb.HLen(f.Context(), stateHash).Val() == int64(len(f.headFields())) && len(f.notifications()) >= 2 && f.rdb.XLen(f.Context(), events).Val() == 1
		})
	})
}

func TestLazyRebuildsOnlyWhatIsStoredAndOnlyReadersExtendIt(t *testing.T) {
	inBubble(t, func(f *fleet) {
		c := new(counter)
		f.start(c, worker.Lazy(), worker.TTL(time.Second))
		_, err := f.client.Get(f.Context(), board, "read")
		require.NoError(f, err)
		for range 30 {
			f.invalidate("read")
			f.invalidate("unread")
			time.Sleep(100 * ms)
		}
		require.NotContains(f, c.built(), "unread")
		require.Equal(f, 11, c.runs(), "one miss, then an event every 100ms of its life")
		require.Nil(f, f.stored("read"))
	})
}

func TestLazyKeepsAnEventThatComesDuringTheFirstRebuild(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p, worker.Lazy(), worker.Warm("k"))
		first := f.next(p)
		f.invalidate("k")
		f.marked()
		first.give("old")
		f.next(p).give("new")
		f.settled()
		require.Equal(f, "new", string(f.stored("k").Data))
	})
}

func TestWarmBuildsOnlyKeysWithNoValueAndRetries(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p, worker.Warm("a"))
		f.next(p).fail(errSource)
		f.next(p).give("v")
		f.settled()
		f.start(p, worker.Warm("a", "b"))
		r := f.next(p)
		require.Equal(f, "b", r.Key)
		r.give("v")
		f.settled()
		require.Empty(f, p.runs)
	})
}

func TestRunReportsEveryFaultOfHandleTogether(t *testing.T) {
	inBubble(t, func(f *fleet) {
		w, err := worker.New(f.rdb, worker.Options{})
		require.NoError(f, err)
		c := new(counter)
		w.Handle("no spaces", c)
		w.Handle("nil", nil, worker.Debounce(-1))
		w.Handle("no/unit", c, worker.TTL(3600))
		w.Handle("open", c, worker.Public())
		w.Handle("keys", c, worker.KeyPattern(`\d+`), worker.Warm("x"), worker.OnChange(event.Target{Aggregate: "a", Key: "{id}"}))
		w.Handle("a", c, worker.OnChange(event.Target{Aggregate: "b"}))
		w.Handle("b", c, worker.OnChange(event.Target{Aggregate: "a", All: true}))
		w.Handle("b", c)
		w.Handle("writes", c, worker.DormantAfter(time.Hour), worker.SideEffects(), onChange("a"))
		err = w.Run(f.Context())
		require.ErrorIs(f, err, event.ErrInvalid)
		for _, want := range []string{"use only A-Z", "handler is nil", "negative", "3.6µs is under", "Public needs", "Warm: key", "nothing fills {id}", "a -> b -> a", "handled twice", "has not written"} {
			require.ErrorContains(f, err, want)
		}
		require.Equal(f, 1, strings.Count(err.Error(), "no spaces"))
	})
}
