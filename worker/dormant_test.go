package worker_test

import (
	"context"
	"fmt"
	"iter"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

const dormantAfter = 4 * time.Second

var dozing = worker.DormantAfter(dormantAfter)

func TestADormantKeyIsOnlyMarkedAndItsNextReadWaits(t *testing.T) {
	reads := map[string]func(f *fleet, receipt event.Receipt) client.Value{
		"plain":   func(f *fleet, _ event.Receipt) client.Value { return f.get(board, "k") },
		"settled": func(f *fleet, _ event.Receipt) client.Value { return f.get(board, "k", client.Settled()) },
		"receipt": func(f *fleet, receipt event.Receipt) client.Value { return f.get(board, "k", client.After(receipt)) },
		"many": func(f *fleet, _ event.Receipt) client.Value {
			results, err := f.client.GetMany(f.Context(), []client.Ref{{Aggregate: board, Key: "k"}})
			require.NoError(f, err)
			return results[0].Value
		},
	}
	for change, inv := range map[string]event.Invalidation{"key": {Key: "k"}, "now": {Key: "k", Now: true}, "tag": {Tag: "t"}, "all": {All: true}} {
		for name, read := range reads {
			t.Run(change+", "+name, func(t *testing.T) {
				inBubble(t, func(f *fleet) {
					s := new(source)
					f.start(s, dozing, worker.Tags("t"))
					f.get(board, "k")
					time.Sleep(2 * dormantAfter)
					s.number.Store(7)
					receipt := f.emit(inv)
					require.NoError(f, f.client.Wait(f.Context()))
					time.Sleep(time.Minute)
					require.EqualValues(f, 1, s.runs.Load())
					require.Equal(f, "dormant", f.state("k").State)
					require.True(f, f.stored("k").IsStale())

					value := read(f, receipt)
					require.Equal(f, "7", string(value.Data))
					require.False(f, value.Stale)
					require.EqualValues(f, 2, s.runs.Load())
				})
			})
		}
	}
}

func TestSteadyEventsAndRefreshesKeepOnlyAReadKeyAwake(t *testing.T) {
	for name, policy := range map[string]worker.Policy{"events": worker.Debounce(time.Second), "refresh": worker.Refresh(time.Second)} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				s := new(source)
				f.start(s, dozing, policy)
				f.get(board, "unread")
				for range 60 {
					f.get(board, "read")
					s.number.Add(1)
					if name == "events" {
						f.invalidate("read")
						f.invalidate("unread")
					}
					time.Sleep(500 * ms)
				}
				time.Sleep(2 * time.Second)
				require.Equal(f, "60", string(f.stored("read").Data))
				require.Equal(f, "dormant", f.state("unread").State)
				require.Regexp(f, `^1?\d$`, string(f.stored("unread").Data))
				require.Equal(f, "60", string(f.get(board, "unread").Data))
			})
		})
	}
}

func TestAWatchedKeyDoesNotGoDormant(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.start(s, dozing)
		for _, key := range []string{"named", "org/1", "other"} {
			f.get(board, key)
		}
		go func() {
			for range f.client.WatchKeys(f.Context(), []client.Ref{{Aggregate: board, Key: "named"}}) { //nolint:revive // it only watches
			}
		}()
		go func() {
			for range f.client.Watch(f.Context(), board, client.WithPrefix("org/")) { //nolint:revive // likewise
			}
		}()
		time.Sleep(10 * dormantAfter)
		s.number.Store(7)
		f.emit(event.Invalidation{All: true})
		time.Sleep(400 * ms)
		require.Equal(f, []string{"7", "7", "0"}, []string{string(f.stored("named").Data), string(f.stored("org/1").Data), string(f.stored("other").Data)})
	})
}

// collect runs a watch until the test ends, and returns the updates that have come so far.
func collect(f *fleet, watch iter.Seq2[client.Update, error]) (soFar func() []client.Update) {
	updates := make(chan client.Update, 100)
	go func() {
		for update := range watch {
			updates <- update
		}
	}()
	return func() (found []client.Update) {
		time.Sleep(dormantAfter)
		for len(updates) > 0 {
			found = append(found, <-updates)
		}
		return found
	}
}

func TestAPrefixWatcherThatResumesIsResetIfAKeyHasGoneDormant(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.start(s, dozing)
		f.get(board, "org/1")
		var cursor string
		brief, cancel := context.WithCancel(f.Context())
		for range f.client.Watch(brief, board, client.OnReady(func(at string) { cursor = at; cancel() })) { //nolint:revive // it only wants the cursor
		}
		resumed := func(prefix string) []client.Update {
			return collect(f, f.client.Watch(f.Context(), board, client.WithPrefix(prefix), client.Resume(cursor)))()
		}
		time.Sleep(3 * dormantAfter)
		f.invalidate("org/1")
		time.Sleep(time.Second)

		require.Empty(f, resumed("other/"))
		updates := resumed("org/")
		require.Len(f, updates, 1)
		require.True(f, updates[0].Reset)
		f.get(board, "org/1")
		require.Empty(f, resumed("org/"), "the key is awake, and has not changed")
	})
}

func TestAPrefixWatcherThatWasCutOffIsResetIfAKeyHasGoneDormant(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(source), dozing)
		f.get(board, "k")
		var cut atomic.Bool
		rdb := f.cuttableRedis(&cut)
		defer rdb.Close()
		updates := collect(f, client.New(rdb).Watch(f.Context(), board))
		require.Empty(f, updates())

		cut.Store(true)
		time.Sleep(3 * dormantAfter)
		f.invalidate("k")
		time.Sleep(time.Second)
		require.Equal(f, "dormant", f.state("k").State)
		cut.Store(false)
		found := updates()
		require.Len(f, found, 1)
		require.True(f, found[0].Reset)
	})
}

func TestAWatchOfADormantKeyBeginsWithItsRebuiltValue(t *testing.T) {
	for name, number := range map[string]int64{"changed": 7, "unchanged": 0} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				s := new(source)
				f.start(s, dozing)
				f.get(board, "k")
				time.Sleep(2 * dormantAfter)
				s.number.Store(number)
				f.invalidate("k")
				time.Sleep(time.Minute)

				updates := collect(f, f.client.WatchKeys(f.Context(), []client.Ref{{Aggregate: board, Key: "k"}}, client.WithValues()))()
				require.Len(f, updates, 1)
				require.Equal(f, fmt.Sprint(number), string(updates[0].Data))
				require.EqualValues(f, 2, s.runs.Load())
			})
		})
	}
}

func TestADependentHearsOfAChangeThatWasUndoneWhileItsSourceWasDormant(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var number atomic.Int64
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, copyOf(&number), dozing, worker.OnChange(event.Target{Aggregate: "twin", Key: "{key}"}))
			w.Handle("twin", copyOf(&number))
		})
		f.get(board, "k")
		time.Sleep(2 * dormantAfter)
		number.Store(7)
		f.invalidate("k")
		require.Equal(f, "7", string(f.get("twin", "k", client.Settled()).Data))

		number.Store(0)
		f.get(board, "k")
		f.invalidate("k")
		require.Equal(f, "0", string(f.get("twin", "k", client.Settled()).Data))
	})
}

func TestADormantKeyThatFailsIsServedStale(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.start(s, dozing)
		f.get(board, "bad")
		time.Sleep(2 * dormantAfter)
		s.number.Store(7)
		f.invalidate("bad")
		time.Sleep(time.Second)
		value := f.get(board, "bad")
		require.Equal(f, "0", string(value.Data))
		require.True(f, value.Stale)
		_, err := f.client.Get(f.Context(), board, "bad", client.Fresh())
		require.ErrorIs(f, err, client.ErrRebuildFailed)
	})
}

func TestADependentThatIsReadWakesItsDormantSource(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, s, dozing, worker.OnChange(event.Target{Aggregate: "copy", Key: "{key}"}))
			w.Handle("copy", handlers.Func(func(ctx context.Context, req handlers.Request) (handlers.Result, error) {
				value, err := f.client.Get(ctx, board, req.Key)
				return handlers.Result{Data: value.Data}, err
			}), dozing)
		})
		f.get("copy", "unread")
		for range 20 {
			f.get("copy", "read")
			time.Sleep(time.Second)
		}
		s.number.Store(7)
		f.invalidate("read")
		f.invalidate("unread")
		require.Equal(f, "7", string(f.get("copy", "read", client.Settled()).Data))
		require.NoError(f, f.client.Wait(f.Context()))
		require.EqualValues(f, 3, s.runs.Load())
		require.Equal(f, "7", string(f.get("copy", "unread").Data))
	})
}

func TestAReadThatDoesNotWaitWakesAKey(t *testing.T) {
	inBubble(t, func(f *fleet) {
		s := new(source)
		f.start(s, dozing)
		f.get(board, "k")
		time.Sleep(2 * dormantAfter)
		s.number.Store(7)
		f.invalidate("k")
		time.Sleep(time.Second)
		require.True(f, f.get(board, "k", client.NoWait()).Stale)
		time.Sleep(time.Second)
		require.Equal(f, "7", string(f.stored("k").Data))
	})
}

func TestAChangeEndsInACycleOfDormantKeys(t *testing.T) {
	for name, target := range map[string]event.Target{"key": {Key: "{key}"}, "tag": {Tag: "t"}, "all": {All: true}} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fleet) {
				for source, dependent := range map[string]string{board: "other", "other": board} {
					target.Aggregate = dependent
					f.startWith(func(w *worker.Worker) {
						w.Handle(source, copyOf(new(atomic.Int64)), dozing, worker.Tags("t"), worker.OnChange(target))
					})
				}
				f.get(board, "k")
				f.get("other", "k")
				time.Sleep(2 * dormantAfter)
				f.invalidate("k")
				time.Sleep(time.Minute)
				events := f.stats(board).Events
				require.Greater(f, events, int64(10))
				time.Sleep(time.Minute)
				require.Equal(f, events, f.stats(board).Events)
			})
		})
	}
}

func TestOnlyTheReadKeysOfABatchWake(t *testing.T) {
	inBubble(t, func(f *fleet) {
		b, refs := new(batches), []client.Ref{}
		f.start(b.handler(100), dozing)
		for _, key := range numbered("k", 50) {
			refs = append(refs, client.Ref{Aggregate: board, Key: key})
		}
		_, err := f.client.GetMany(f.Context(), refs)
		require.NoError(f, err)
		time.Sleep(2 * dormantAfter)
		before := f.stats(board).Rebuilds
		f.emit(event.Invalidation{All: true})
		time.Sleep(time.Second)
		require.Equal(f, before, f.stats(board).Rebuilds)
		results, err := f.client.GetMany(f.Context(), refs[:20])
		require.NoError(f, err)
		require.False(f, results[19].Value.Stale)
		require.Equal(f, before+20, f.stats(board).Rebuilds)
	})
}

func TestRebuildsThatChangeNothingAreCountedByTheirCause(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var number atomic.Int64
		f.start(copyOf(&number))
		for _, reason := range []string{"first", "hits.insert", "hits.update", "by hand"} {
			f.emit(event.Invalidation{Key: "k", Reason: reason})
			time.Sleep(time.Second)
		}
		time.Sleep(5 * time.Second)
		waste := f.stats(board).Waste
		require.EqualValues(f, 4, waste.Rebuilds)
		require.Equal(f, map[string]int64{"hits": 2, "by hand": 1}, waste.Unchanged)
	})
}
