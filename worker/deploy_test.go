package worker_test

import (
	"context"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store/values"
	"github.com/settle/settle/worker"
)

// copyOf is a handler whose every key has the source's number.
func copyOf(source *atomic.Int64) handlers.Handler {
	return handlers.JSON(func(context.Context, handlers.Request) (int64, error) { return source.Load(), nil })
}

func (f *fleet) read(aggregate, key string) int64 {
	f.Helper()
	n, err := client.GetJSON[int64](f.Context(), f.client, aggregate, key)
	require.NoError(f, err)
	return n
}

// awaitCopies waits, without causing a rebuild, until each key has the number.
func (f *fleet) awaitCopies(aggregate string, want int64, keys ...string) {
	f.Helper()
	for _, key := range keys {
		f.until(aggregate+"/"+key+" is right", func() bool {
			value, err := values.Get(f.Context(), f.store, aggregate, key)
			return err == nil && value != nil && string(value.Data) == strconv.FormatInt(want, 10)
		})
	}
}

func numbered(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, prefix+strconv.Itoa(i))
	}
	return keys
}

func TestG12NoReplicaRefusesAKeyThatAnotherAccepts(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source atomic.Int64
		f.start(copyOf(&source), worker.KeyPattern(`\d+`))
		wide := f.start(copyOf(&source), worker.KeyPattern(`(eu-)?\d+`))
		keys := numbered("eu-", 20)
		for _, key := range keys {
			f.invalidate(key)
			f.marked()
		}
		f.awaitCopies(board, 0, keys...)
		require.Zero(f, f.stats(board).Rejected)

		f.invalidate("of neither")
		f.until("a key that fits no replica is rejected", func() bool { return f.stats(board).Rejected == 1 })

		// A rollback: what only the wide one could build is no longer kept fresh, and says so.
		wide.stop()
		f.until("they are stale", func() bool { return f.state(keys[0]).State == "parked" && f.stored(keys[0]).IsStale() })
	})
}

func TestG12ADependentThatOnlyTheNewReplicaKnowsEndsRight(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source atomic.Int64
		old := f.start(copyOf(&source))
		upgraded := func(w *worker.Worker) {
			w.Handle(board, copyOf(&source), worker.Debounce(short), onChange("copy"))
			w.Handle("copy", copyOf(&source), worker.Debounce(0))
		}
		first := f.startWith(upgraded)
		f.read(board, "k")
		f.read("copy", "k")
		first.stop() // so that it is surely the old one that rebuilds

		source.Store(1)
		f.invalidate("k")
		f.awaitCopies(board, 1, "k")
		f.startWith(upgraded)
		old.stop()
		f.awaitCopies("copy", 1, "k")
	})
}

func TestG12AKeyParkedUnderAnOldLimitIsBuiltUnderTheNew(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var source atomic.Int64
		source.Store(1000)
		old := f.start(copyOf(&source), worker.MaxSize(3))
		f.invalidate("k")
		f.until("it is parked", func() bool { return f.state("k").State == "parked" })
		f.start(copyOf(&source))
		old.stop()
		f.awaitCopies(board, 1000, "k")
	})
}

func TestG12ADeployThatChangesOnlyTimingsRebuildsNothing(t *testing.T) {
	inBubble(t, func(f *fleet) {
		c := new(counter)
		old := f.start(c, worker.KeyPattern(`\w+`), onChange("left", "right"))
		f.read(board, "k")
		f.start(c, worker.KeyPattern(`\w+`), onChange("right", "left"), worker.Debounce(time.Second), worker.Concurrency(3))
		old.stop()
		time.Sleep(time.Minute)
		require.Equal(f, 1, c.runs())
		require.EqualValues(f, 1, f.stats("left").Backlog)
	})
}
