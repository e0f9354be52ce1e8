package worker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestADependentHearsOfAChangeToASourceThatHasNoValue(t *testing.T) {
	for name, c := range map[string]struct {
		change   event.Invalidation
		policies []worker.Policy
	}{
		"lazy":   {event.Invalidation{Key: "acme/1"}, []worker.Policy{worker.Lazy()}},
		"prefix": {event.Invalidation{Prefix: "acme/"}, nil},
		"all":    {event.Invalidation{All: true}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, func(f *fleet) {
				var source atomic.Int64
				sources, orgs := new(counter), new(counter)
				f.startWith(func(w *worker.Worker) {
					w.Handle(board, sources, append(c.policies, worker.KeyPattern(`(?P<org>\w+)/\d+`), onChange("between"),
						worker.OnChange(event.Target{Aggregate: "org", Key: "{org}"}))...)
					w.Handle("between", sources, worker.Lazy(), onChange("last"))
					w.Handle("last", copyOf(&source), worker.Debounce(0))
					w.Handle("org", orgs, worker.Debounce(0))
				})
				f.read("last", "acme/1")
				f.read("org", "other")
				f.read("org", "acme")

				source.Store(1)
				f.emit(c.change)
				f.awaitCopies("last", 1, "acme/1")
				f.settled("between", "org")
				require.Zero(f, sources.runs(), "nobody wants the sources built")
				if !c.change.All {
					require.Equal(f, []string{"other", "acme", "acme"}, orgs.built()[:3])
					require.NotContains(f, orgs.built()[1:], "other", "no other tenant is touched")
				}
			})
		})
	}
}

func TestADependentHearsOfAChangeThatItsSourceGaveUpOn(t *testing.T) {
	for name, policies := range map[string][]worker.Policy{
		"it expired during the debounce": {worker.Lazy(), worker.Debounce(2 * time.Minute)},
		"it failed for a whole ttl":      {},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				var source atomic.Int64
				failsOnceChanged := handlers.JSON(func(context.Context, handlers.Request) (int, error) {
					if source.Load() > 0 {
						return 0, errSource
					}
					return 0, nil
				})
				f.startWith(func(w *worker.Worker) {
					w.Handle(board, failsOnceChanged, append(policies, worker.TTL(time.Minute), onChange("copy"))...)
					w.Handle("copy", copyOf(&source), worker.Debounce(0))
				})
				f.read(board, "k")
				f.settled("copy")
				source.Store(1)
				f.invalidate("k")
				time.Sleep(3 * time.Minute)
				require.Nil(f, f.stored("k"))
				require.EqualValues(f, 1, f.read("copy", "k"))
			})
		})
	}
}

func TestAnAllEndsInACycleThatNoProcessCanSee(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.start(new(counter), onChange("other"))
		f.startWith(func(w *worker.Worker) { w.Handle("other", new(counter), onChange(board)) })
		f.emit(event.Invalidation{All: true})
		f.until("it has gone round and round", func() bool { return f.stats(board).Events+f.stats("other").Events >= 33 })
		f.until("it has ended", func() bool {
			before := f.stats(board).Events + f.stats("other").Events
			f.settled("other", board, "other")
			return f.stats(board).Events+f.stats("other").Events == before
		})
	})
}

func TestADependentWhoseStreamIsRefusedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	f, broken := newFleet(t, testenv.StartRedis(t).Client()), "settle:{broken}:events"
	require.NoError(t, f.rdb.Set(t.Context(), broken, "not a stream", 0).Err())
	f.start(new(counter), onChange("broken", "well"))
	for round := range int64(3) {
		for _, key := range numbered("", 150) {
			f.invalidate(key)
		}
		f.settled()
		require.Equal(t, 150*(round+1), f.stats("well").Backlog, "each once")
	}

	require.NoError(t, f.rdb.Del(t.Context(), broken).Err())
	f.until("it gets each key, once", func() bool { return f.rdb.XLen(t.Context(), broken).Val() == 150 })
	f.until("nothing is left", func() bool { return len(f.rdb.Keys(t.Context(), "settle:{board}:held*").Val()) == 0 })
}

// distant delays each round trip, as a network would. It spares subscriptions and a connection's greeting: go-redis
// holds a mutex through those, and a bubble's clock stands still while a goroutine waits for one.
type distant struct{}

func (distant) travel(first redis.Cmder) {
	if isGreeting := first.Name() == "hello" || first.Name() == "client"; !isGreeting {
		time.Sleep(10 * time.Millisecond)
	}
}

func (distant) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d distant) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		d.travel(cmd)
		return next(ctx, cmd)
	}
}

func (d distant) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		d.travel(cmds[0])
		return next(ctx, cmds)
	}
}

func TestOnChangeKeepsUpWithRedisFarAway(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.hook = distant{}
		f.start(new(counter), onChange("copy"))

		for _, key := range numbered("", 300) {
			f.invalidate(key)
			time.Sleep(10 * time.Millisecond)
		}
		time.Sleep(500 * time.Millisecond)
		require.EqualValues(f, 300, f.stats("copy").Backlog)
	})
}

func TestManyPrefixesShareAScript(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t).Client())
	var invs []event.Invalidation
	for _, prefix := range numbered("user/", 3000) {
		invs = append(invs, event.Invalidation{Aggregate: board, Prefix: prefix})
	}
	_, err := f.client.Emit(t.Context(), invs...)
	require.NoError(t, err)
	f.start(new(counter))
	f.until("all are walked", func() bool {
		return f.rdb.HGet(t.Context(), stateHash, "\xffevents").Val() == "3000" && f.rdb.Exists(t.Context(), "settle:{board}:walking").Val() == 0
	})
	scripts := f.rdb.InfoMap(t.Context(), "commandstats").Item("Commandstats", "cmdstat_evalsha")
	require.Regexp(t, `^calls=[1-3]?\d\d$`, strings.Split(scripts, ",")[0])
}
