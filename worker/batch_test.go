package worker_test

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// batches is a source that takes a second, and fails a call as fail says.
type batches struct {
	fail func(keys []string) error

	mu            sync.Mutex
	sizes         []int
	running, most int
}

func (b *batches) handler(size int) *handlers.Batch {
	return handlers.BatchJSON(size, func(_ context.Context, reqs []handlers.Request) (map[string]string, error) {
		values := map[string]string{}
		for _, req := range reqs {
			values[req.Key] = req.Key
		}
		b.note(1, len(reqs))
		time.Sleep(time.Second)
		b.note(-1)
		if b.fail != nil {
			if err := b.fail(slices.Collect(maps.Keys(values))); err != nil {
				return nil, err
			}
		}
		delete(values, "0")
		return values, nil
	})
}

func (b *batches) note(running int, sizes ...int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.running, b.sizes = b.running+running, append(b.sizes, sizes...)
	b.most = max(b.most, b.running)
}

func (b *batches) calls() []int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.sizes)
}

func (f *fleet) invalidateNumbers(n int) {
	invs := make([]event.Invalidation, n)
	for i := range invs {
		invs[i] = event.Invalidation{Aggregate: board, Key: strconv.Itoa(i)}
	}
	_, err := f.client.Emit(f.Context(), invs...)
	require.NoError(f, err)
}

func TestABatchIsOneCallAndCountsOnceAgainstConcurrency(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var b batches
		f.start(b.handler(10), worker.Concurrency(2))
		f.start(b.handler(10), worker.Concurrency(2))
		f.invalidateNumbers(45)
		f.settled()
		require.ElementsMatch(f, []int{10, 10, 10, 10, 5}, b.calls())
		require.Equal(f, 2, b.most)
		require.Equal(f, `"44"`, string(f.stored("44").Data))
		require.True(f, f.stored("0").Absent)
	})
}

func TestABadKeyOfABatchFailsAlone(t *testing.T) {
	inBubble(t, func(f *fleet) {
		b := batches{fail: func(keys []string) error {
			if slices.Contains(keys, "13") {
				panic("unlucky")
			}
			return nil
		}}
		f.start(b.handler(32), worker.MaxAttempts(1))
		f.invalidateNumbers(32)
		failed := map[string]bool{}
		for range 32 {
			if r := f.report(); r.Outcome != worker.Stored {
				failed[r.Key] = true
			}
		}
		require.Equal(f, map[string]bool{"13": true}, failed)
		require.LessOrEqual(f, len(b.calls()), 13)
	})
}

func TestABatchWhoseSourceIsDownIsNotSplitToTheEnd(t *testing.T) {
	inBubble(t, func(f *fleet) {
		b := batches{fail: func([]string) error { return errSource }}
		f.start(b.handler(64), worker.MaxAttempts(1))
		f.invalidateNumbers(64)
		for range 64 {
			require.ErrorIs(f, f.report().Err, errSource)
		}
		require.Equal(f, []int{64, 1, 1, 1}, b.calls())
	})
}

func TestAChangeDuringABatchIsRebuiltAlone(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var b batches
		f.start(b.handler(10))
		f.invalidateNumbers(5)
		f.until("it runs", func() bool { return len(b.calls()) == 1 })
		_, err := f.client.Get(f.Context(), board, "3", client.After(f.invalidate("3")))
		require.NoError(f, err)
		require.Equal(f, []int{5, 1}, b.calls())
	})
}

func TestOnlyKeysOfOneGroupShareACall(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var b batches
		batch := b.handler(100)
		batch.Group = func(req handlers.Request) string { return strconv.Itoa(len(req.Key)) }
		f.start(batch)
		f.invalidateNumbers(14)
		f.settled()
		require.ElementsMatch(f, []int{10, 4}, b.calls())
	})
}

func TestRegisterReturnsTheFaultAndLeavesTheWorkerFit(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.startWith(func(w *worker.Worker) {
			require.ErrorIs(f, w.Register(board, new(batches).handler(0)), event.ErrInvalid)
			require.NoError(f, w.Register(board, new(counter)))
		})
		f.buildOnRead(board, "1")
	})
}

func TestG4ABatchIsCancelledWhenOneOfItsKeysIsLostAndTheOthersAreHandedBack(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Lease = time.Second
		calls := make(chan []string, 10)
		f.invalidateNumbers(3)
		f.start(handlers.BatchJSON(10, func(ctx context.Context, reqs []handlers.Request) (map[string]int, error) {
			values := map[string]int{}
			for _, req := range reqs {
				values[req.Key] = req.Attempt
			}
			if calls <- slices.Sorted(maps.Keys(values)); len(reqs) == 3 {
				<-ctx.Done()
			}
			return values, ctx.Err()
		}))
		require.Len(f, testenv.Receive(f, calls), 3)
		require.NoError(f, f.rdb.HDel(f.Context(), stateHash, "1").Err())
		require.Equal(f, []string{"0", "2"}, testenv.Receive(f, calls))
		f.until("they are stored", func() bool { return f.stored("0") != nil && f.stored("2") != nil })
		require.Equal(f, "1", string(f.stored("2").Data), "the lost call is not held against them")
	})
}

func TestAWrappedBatchStaysOne(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var (
			b       batches
			wrapped atomic.Int64
		)
		f.opts.Wrap = func(h handlers.Handler) handlers.Handler {
			batch := handlers.AsBatch(h)
			run := batch.Run
			batch.Run = func(ctx context.Context, reqs []handlers.Request) (map[string]handlers.Answer, error) {
				wrapped.Add(1)
				return run(ctx, reqs)
			}
			return batch
		}
		f.start(b.handler(10))
		f.invalidateNumbers(10)
		f.settled()
		require.Equal(f, []int{10}, b.calls())
		require.EqualValues(f, 1, wrapped.Load())
	})
}
