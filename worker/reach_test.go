package worker_test

import (
	"context"
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/worker"
)

func TestPrefixAndAllReachEveryStoredKeyAcrossPages(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		f.start(c, worker.Debounce(0))
		invs := []event.Invalidation{{Aggregate: board}, {Aggregate: board, Key: "b"}, {Aggregate: board, Key: "a/\U0010FFFF"}}
		for i := range 297 {
			invs = append(invs, event.Invalidation{Aggregate: board, Key: "a/" + strconv.Itoa(i)})
		}
		_, err := f.client.Emit(f.Context(), invs...)
		require.NoError(f, err)
		f.settled()
		f.emit(event.Invalidation{Prefix: "a/"})
		f.settled()
		require.Equal(f, 300+298, c.runs())
		f.emit(event.Invalidation{All: true})
		f.settled()
		require.Equal(f, 300+298+300, c.runs())
	})
}

func TestAllReachesAKeyWhoseFirstRebuildIsRunning(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p)
		f.invalidate("k")
		first := f.next(p)
		f.emit(event.Invalidation{All: true, Reason: "import"})
		f.marked()
		first.give("old")
		require.Equal(f, "import", f.next(p).Reason)
	})
}

// derive makes a handler of a function of other aggregates' values.
func (f *fleet) derive(runs *atomic.Int64, fn func(inputs ...int) int, from ...string) handlers.Handler {
	return handlers.JSON(func(ctx context.Context, req handlers.Request) (int, error) {
		runs.Add(1)
		inputs := make([]int, len(from))
		for i, aggregate := range from {
			var err error
			if inputs[i], err = client.GetJSON[int](ctx, f.client, aggregate, req.Key); err != nil {
				return 0, err
			}
		}
		return fn(inputs...), nil
	})
}

func onChange(aggregates ...string) worker.Policy {
	var targets []event.Target
	for _, aggregate := range aggregates {
		targets = append(targets, event.Target{Aggregate: aggregate, Key: "{key}"})
	}
	return worker.OnChange(targets...)
}

func TestAChainStopsAtTheFirstUnchangedResult(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source, first, second, third atomic.Int64
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, f.derive(&first, func(...int) int { return int(source.Load()) }), worker.Debounce(0), onChange("tens"))
			w.Handle("tens", f.derive(&second, func(in ...int) int { return in[0] / 10 }, board), worker.Debounce(0), onChange("last"))
			w.Handle("last", f.derive(&third, func(in ...int) int { return in[0] }, "tens"), worker.Debounce(0))
		})
		for _, step := range []struct{ source, first, second, third int64 }{{1, 1, 1, 1}, {1, 2, 1, 1}, {2, 3, 2, 1}, {12, 4, 3, 2}} {
			source.Store(step.source)
			f.invalidate("k")
			f.settled("tens", "last")
			require.Equal(f, []int64{step.first, step.second, step.third}, []int64{first.Load(), second.Load(), third.Load()})
		}
	})
}

func TestAReceiptReadsItsWriteDownAChainInOrder(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source, runs atomic.Int64
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, f.derive(&runs, func(...int) int { return int(source.Load()) }), worker.Debounce(5*time.Millisecond), onChange("copy"))
			w.Handle("copy", f.derive(&runs, func(in ...int) int { return in[0] }, board), worker.Debounce(0))
		})
		for range 20 {
			written := source.Add(1)
			after := client.After(f.invalidate("k"))
			for _, aggregate := range []string{board, "copy"} {
				read, err := client.GetJSON[int64](f.Context(), f.client, aggregate, "k", after)
				require.NoError(f, err)
				require.Equal(f, written, read, aggregate)
			}
		}
	})
}

func TestAHandlerThatPassesOnAnAbsenceIsAbsent(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 0, handlers.ErrAbsent }))
			w.Handle("copy", f.derive(new(atomic.Int64), func(in ...int) int { return in[0] }, board))
		})
		_, err := f.client.Get(f.Context(), "copy", "k")
		require.ErrorIs(f, err, client.ErrAbsent)
	})
}

func TestADiamondEndsRight(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source, runs atomic.Int64
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, f.derive(&runs, func(...int) int { return int(source.Load()) }), worker.Debounce(0), onChange("left", "right"))
			w.Handle("left", f.derive(&runs, func(in ...int) int { return in[0] * 10 }, board), worker.Debounce(0), onChange("sum"))
			w.Handle("right", f.derive(&runs, func(in ...int) int { return in[0] * 1000 }, board), worker.Debounce(short), onChange("sum"))
			w.Handle("sum", f.derive(&runs, func(in ...int) int { return in[0] + in[1] }, "left", "right"), worker.Debounce(0))
		})
		for range 20 {
			source.Add(1)
			f.invalidate("k")
		}
		f.settled("left", "right", "sum")
		sum, err := values.Get(f.Context(), f.store, "sum", "k")
		require.NoError(f, err)
		require.Equal(f, "20200", string(sum.Data))
	})
}

func TestOnChangeSurvivesAWorkerThatCouldNotForwardIt(t *testing.T) {
	onBoth(t, func(f *fleet) {
		const target = "settle:{report}:events"
		require.NoError(f, f.rdb.Set(f.Context(), target, "in the way", 0).Err())
		policies := []worker.Policy{worker.KeyPattern(`(?P<team>\w+)/\d+`), worker.OnChange(event.Target{Aggregate: "report", Prefix: "{team}:"})}
		first := f.start(new(counter), policies...)
		f.emit(event.Invalidation{Key: "red/1", Reason: "solve"})
		f.report()
		first.stop()
		require.NoError(f, f.rdb.Del(f.Context(), target).Err())
		f.start(new(counter), policies...)
		f.settled()
		f.until("nothing is held", func() bool { return f.stats(board).HeldFor == "" })
		forwarded := f.rdb.XRange(f.Context(), target, "-", "+").Val()
		require.Len(f, forwarded, 1)
		require.Equal(f, "red:", forwarded[0].Values["prefix"]) // its reason is gone if it was held
	})
}

func TestANewDefinitionInvalidatesOnceTheLastOldWorkerHasLeft(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var runs atomic.Int64
		start := func(revision int) *member {
			return f.start(f.derive(&runs, func(...int) int { return revision }), worker.Revision(fmt.Sprint(revision)))
		}
		old := []*member{start(1), start(1)}
		f.invalidate("k")
		f.settled()
		start(2)
		old[0].stop()
		start(2)
		time.Sleep(20 * time.Second)
		require.EqualValues(f, 1, runs.Load(), "it flapped")
		old[1].stop()
		time.Sleep(20 * time.Second)
		require.EqualValues(f, 2, runs.Load())
		require.Equal(f, "2", string(f.stored("k").Data))
	})
}

func TestARollbackRebuildsWhatTheOtherRevisionBuilt(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var runs atomic.Int64
		constant := func(n int) handlers.Handler { return f.derive(&runs, func(...int) int { return n }) }
		old := f.start(constant(1), worker.Revision("1"))
		canary := f.start(constant(2), worker.Revision("2"))
		old.cut.Store(true)
		time.Sleep(time.Second)
		f.invalidate("k")
		f.settled()
		require.Equal(f, "2", string(f.stored("k").Data))
		old.cut.Store(false)
		canary.stop()
		f.until("the value is the old revision's", func() bool { return string(f.stored("k").Data) == "1" })
	})
}
