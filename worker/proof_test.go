package worker_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const maxLag = 5 * time.Second

// A source has one number for all keys. Those that begin with "bad" fail for good once it is not 0.
type source struct{ number, runs atomic.Int64 }

func (s *source) Rebuild(_ context.Context, req handlers.Request) (handlers.Result, error) {
	s.runs.Add(1)
	if s.number.Load() != 0 && strings.HasPrefix(req.Key, "bad") {
		return handlers.Result{}, handlers.Permanent(errors.New("broken"))
	}
	return handlers.Result{Data: fmt.Append(nil, s.number.Load())}, nil
}

func (f *fleet) get(aggregate, key string, opts ...client.GetOption) client.Value {
	f.Helper()
	value, err := f.client.Get(f.Context(), aggregate, key, opts...)
	require.NoError(f, err)
	return value
}

func (f *fleet) requireUnproved(cause, aggregate, key string) {
	f.Helper()
	value := f.get(aggregate, key)
	require.True(f, value.Stale, "%s/%s", aggregate, key)
	require.Equal(f, cause, value.Unproved.Cause)
}

func (f *fleet) requireFresh(aggregate, key string) {
	f.Helper()
	value := f.get(aggregate, key)
	require.False(f, value.Stale, "%s/%s: %v", aggregate, key, value.Unproved)
	require.WithinDuration(f, time.Now(), value.AsOf, maxLag)
}

func TestG13WithNoFeedAValueIsProvedByItsStreamAlone(t *testing.T) {
	inBubble(t, func(f *fleet) {
		m := f.start(new(source))
		f.get(board, "k")
		m.stop()
		time.Sleep(time.Hour)
		f.requireFresh(board, "k")

		sent := time.Now()
		f.invalidate("other")
		time.Sleep(maxLag - time.Second)
		f.requireFresh(board, "k")
		time.Sleep(time.Second + time.Millisecond)
		f.requireUnproved("backlog", board, "k")
		require.WithinDuration(f, sent, f.get(board, "k").AsOf, 0)

		f.start(new(source))
		f.settled()
		time.Sleep(time.Second)
		f.requireFresh(board, "k")
	})
}

func TestG13AnEventFromTheFutureDoesNotStayYoung(t *testing.T) {
	inBubble(t, func(f *fleet) {
		m := f.start(new(source))
		f.get(board, "k")
		m.stop()
		id := fmt.Sprint(time.Now().Add(time.Hour).UnixMilli(), "-0")
		require.NoError(f, f.rdb.XAdd(f.Context(), &redis.XAddArgs{Stream: f.store.Keys(board).Events(), ID: id, Values: []string{"key", "k"}}).Err())
		time.Sleep(2 * maxLag)
		f.requireUnproved("backlog", board, "k")
	})
}

func TestG13ACycleAcrossWorkersIsNamed(t *testing.T) {
	inBubble(t, func(f *fleet) {
		for name, dependent := range map[string]string{board: "other", "other": board} {
			f.startWith(func(w *worker.Worker) {
				w.Handle(name, new(source), worker.OnChange(event.Target{Aggregate: dependent, Key: "total"}))
			})
		}
		f.get(board, "k")
		time.Sleep(3 * maxLag)
		require.Contains(f, f.get(board, "k").Unproved.String(), "on_change leads in a circle")
	})
}

func TestG13ABackupOfRedisVoidsNothing(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	f := newFleet(t, server.Client())
	f.start(new(source))
	f.get(board, "k", client.Settled())
	replication := func() string { return f.rdb.InfoMap(t.Context(), "replication").Item("Replication", "master_replid") }
	before := replication()
	backup, err := new(net.Dialer).DialContext(t.Context(), "tcp", server.Addr)
	require.NoError(t, err)
	_, err = fmt.Fprint(backup, "SYNC\r\n")
	require.NoError(t, err)
	f.until("Redis has another replication ID", func() bool { return replication() != before })
	require.NoError(t, backup.Close())
	f.get(board, "k", client.Settled())
	require.Zero(t, f.stats(board).Voided)
}

func TestG13WhileAFeedIsDownAKeyThatIsReadIsRebuiltOncePerMaxLag(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.start(s)
		f.get(board, "read")
		f.get(board, "unread")
		dead := registry.Dependency{Kind: registry.RouteDependency, Name: "orders", Targets: []string{board}}
		require.NoError(f, registry.NoteDependency(f.Context(), f.store, dead))
		time.Sleep(2 * maxLag)
		s.number.Store(1)

		old := f.get(board, "read")
		require.Equal(f, "0", string(old.Data), "a read does not wait")
		require.Equal(f, "behind", old.Unproved.Cause)
		require.Contains(f, old.Unproved.Detail, "route orders is down")
		for range 10 * maxLag / (50 * time.Millisecond) {
			time.Sleep(50 * time.Millisecond)
			if value := f.get(board, "read"); !value.Stale {
				require.Equal(f, "1", string(value.Data))
			}
		}
		require.InDelta(f, 2+10, s.runs.Load(), 1)
	})
}

func chain(s *source, names ...string) func(*worker.Worker) {
	return func(w *worker.Worker) {
		for i, name := range names {
			policies := []worker.Policy{worker.Debounce(short)}
			if i+1 < len(names) {
				policies = append(policies, worker.OnChange(event.Target{Aggregate: names[i+1], Key: "of-{key}"}))
			}
			w.Handle(name, s, policies...)
		}
	}
}

func TestG13AParkedKeyMakesOnlyWhatItLeadsToUnproved(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.startWith(chain(s, board, "middle", "last"))
		for _, key := range []string{"bad", "good"} {
			f.get(board, key)
			f.get("last", "of-of-"+key, client.Settled())
		}
		s.number.Store(1)
		f.invalidate("bad")
		time.Sleep(maxLag + time.Millisecond)

		runs := s.runs.Load()
		for range 10 {
			f.requireFresh(board, "good")
			f.requireFresh("middle", "of-good")
			f.requireFresh("last", "of-of-good")
			time.Sleep(maxLag / 4)
		}
		require.Equal(f, runs, s.runs.Load())
		for range 2 {
			f.requireUnproved("upstream", "middle", "of-bad")
			f.requireUnproved("upstream", "last", "of-of-bad")
			time.Sleep(time.Second)
		}
		require.Equal(f, runs, s.runs.Load(), "a rebuild would not help")

		// The source's value turns out as it was, so it forwards nothing.
		s.number.Store(0)
		f.invalidate("bad")
		time.Sleep(3 * time.Second)
		f.requireFresh("last", "of-of-bad")
	})
}

func TestG13ALongChainUnderSteadyWritesRaisesNoAlarmWhenAWorkerDies(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s, names := new(source), []string{board, "b", "c", "d", "e"}
		members := []*member{f.startWith(chain(s, names...)), f.startWith(chain(s, names...))}
		f.get("e", "untouched")
		for i := range 150 {
			s.number.Add(1)
			f.invalidate(fmt.Sprint(i % 7))
			if time.Sleep(100 * time.Millisecond); i == 50 {
				members[0].cut.Store(true)
			}
			f.requireFresh("e", "untouched")
		}
		require.Equal(f, "0", string(f.get("e", "untouched").Data))
		members[0].cut.Store(false)
	})
}

func TestG13ASourceThatADeployRemovesStopsCountingAndOneThatDiesDoesNot(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		apart := f.startWith(func(w *worker.Worker) {
			w.Handle("apart", s, worker.OnChange(event.Target{Aggregate: "last", Key: "{key}"}))
		})
		old := f.startWith(chain(s, board, "last"))
		f.get("last", "k")
		time.Sleep(time.Second)
		f.startWith(chain(s, "last"))
		old.stop()
		time.Sleep(2 * maxLag)
		f.requireFresh("last", "k")

		apart.stop()
		time.Sleep(2 * maxLag)
		f.requireUnproved("upstream", "last", "k")
	})
}

func TestG13AWatcherIsToldOfADoubtAndOfItsEnd(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.startWith(chain(s, board, "last"))
		f.get(board, "bad")
		told, refs := make(chan client.Update, 10), []client.Ref{{Aggregate: "last", Key: "of-bad"}, {Aggregate: "last", Key: "of-good"}}
		go func() {
			for update := range f.client.WatchKeys(f.Context(), refs, client.WithStandings()) {
				if update.Standing != nil {
					told <- update
				}
			}
		}()
		time.Sleep(2 * maxLag)
		require.Empty(f, told)

		for _, number := range []int64{1, 0} {
			s.number.Store(number)
			f.invalidate("bad")
			update := testenv.Receive(f, told)
			require.Equal(f, "of-bad", update.Key)
			require.True(f, update.Standing.IsKey)
			require.Equal(f, number == 1, update.Standing.Doubt != nil)
		}
	})
}

func TestG13AValueFromBeforeRedisWentBackIsNeverFresh(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	f, s := newFleet(t, server.Client()), new(source)
	m := f.start(s, worker.MaxLag(50*time.Millisecond))
	f.get(board, "k")
	require.NoError(t, f.rdb.Save(t.Context()).Err())
	s.number.Store(1)
	require.Equal(t, "1", string(f.get(board, "k", client.After(f.invalidate("k"))).Data))
	m.stop()
	server.Kill()
	server.Start()

	f.until("the value is stale, with no worker", func() bool { return f.get(board, "k").Stale })
	f.start(s)
	require.Equal(t, "1", string(f.get(board, "k", client.Settled()).Data))
	require.Contains(t, f.stats(board).Voided.Cause, "restarted or failed over")
}

func TestG13EvictionIsRefusedAtTheStartAndVoidsLater(t *testing.T) {
	t.Parallel()
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.start(new(source))
	require.NoError(t, f.rdb.ConfigSet(t.Context(), "maxmemory-policy", "allkeys-lru").Err())
	w, err := worker.New(f.rdb, worker.Options{})
	require.NoError(t, err)
	require.ErrorIs(t, w.Run(t.Context()), store.ErrEvicts)

	// Redis counts it whichever policy has done the evicting.
	for _, command := range [][]any{
		{"config", "set", "maxmemory-policy", "volatile-ttl"}, {"setrange", "page", 20 << 20, "x"}, {"expire", "page", 1},
		{"config", "set", "maxmemory", "10mb"}, {"config", "set", "maxmemory-policy", "allkeys-lru"},
	} {
		require.NoError(t, f.rdb.Do(t.Context(), command...).Err())
	}
	f.until("the aggregate is voided", func() bool { return strings.Contains(f.stats(board).Voided.Cause, "evicted") })
}

func TestG13AWorkerOnAnotherDatabaseStandsByAndVoidsWhenItTakesOver(t *testing.T) {
	inBubble(t, func(f *fleet) {
		start := func(address, identity string, number int64) (*member, *source) {
			s := new(source)
			s.number.Store(number)
			defer time.Sleep(time.Second)
			return f.start(s, worker.Source(address, func(context.Context) (string, error) { return identity, nil })), s
		}
		blue, _ := start("blue", "1", 1)
		pooled, _ := start("a pooler of blue", "1", 1)
		_, green := start("green", "2", 2)
		for key := range 20 {
			require.Equal(f, "1", string(f.get(board, fmt.Sprint(key)).Data))
		}
		blue.stop()
		time.Sleep(maxLag)
		require.Equal(f, "1", string(f.get(board, "other").Data))
		require.Zero(f, f.stats(board).Voided)
		require.Zero(f, green.runs.Load())

		pooled.stop()
		time.Sleep(maxLag)
		require.Equal(f, "2", string(f.get(board, "7").Data))
	})
}

func TestG13AnotherOriginInvalidatesAll(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		for i, origin := range []string{"blue", "blue", "green"} {
			s.number.Store(int64(i))
			m := f.start(s, worker.Origin(origin))
			time.Sleep(maxLag)
			require.Equal(f, []string{"0", "0", "2"}[i], string(f.get(board, "k").Data))
			m.stop()
		}
	})
}
