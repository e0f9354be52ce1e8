package worker_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/worker"
)

// A flaky source fails all keys while it is down, and always those that begin with "bad".
type flaky struct {
	down  atomic.Bool
	calls atomic.Int64
}

func (s *flaky) Rebuild(_ context.Context, req handlers.Request) (handlers.Result, error) {
	if s.calls.Add(1); s.down.Load() || strings.HasPrefix(req.Key, "bad") {
		return handlers.Result{}, errSource
	}
	return handlers.Result{Data: []byte("7")}, nil
}

func TestASourceThatIsDownIsSparedAndAllDrainsOnItsReturn(t *testing.T) {
	inBubble(t, func(f *fleet) {
		source := new(flaky)
		f.start(source)
		f.read(board, "stored")
		source.down.Store(true)
		f.invalidate("early")
		time.Sleep(45 * time.Second) // by which it backs off for long
		f.invalidateAll(board, append(numbered("", 200), "stored"))
		time.Sleep(time.Second)
		before := source.calls.Load()
		time.Sleep(10 * time.Second)
		require.InDelta(f, 20, source.calls.Load()-before, 1)

		began := time.Now()
		require.EqualValues(f, 7, f.read(board, "stored"))
		_, err := f.client.Get(f.Context(), board, "missing")
		require.ErrorIs(f, err, client.ErrRebuildFailed)
		require.ErrorContains(f, err, errSource.Error())
		require.Zero(f, time.Since(began), "readers are answered at once")
		found, err := ops.New(f.store).Inspect(f.Context(), board, "stored")
		require.NoError(f, err)
		require.Equal(f, ops.ByBreaker, found.CappedBy)
		require.Zero(f, f.stats(board).Runnable, "more replicas would not help")

		source.down.Store(false)
		time.Sleep(time.Second)
		stats := f.stats(board)
		require.Zero(f, stats.Pending+stats.Failing)
		require.Empty(f, stats.BreakerError)
	})
}

func TestAFewBadKeysDoNotOpenTheBreaker(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(flaky))
		f.invalidateAll(board, numbered("bad", 20))
		for _, key := range numbered("good", 20) {
			time.Sleep(3 * time.Second)
			require.Empty(f, f.stats(board).BreakerError)
			if key > "good5" {
				f.read(board, key)
			}
		}
	})
}

func TestOneBadKeyThatIsPolledDoesNotOpenTheBreaker(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(flaky))
		for range 40 {
			_, err := f.client.Get(f.Context(), board, "bad")
			require.ErrorIs(f, err, client.ErrRebuildFailed)
			require.Empty(f, f.stats(board).BreakerError)
			time.Sleep(2 * time.Second)
		}
	})
}

func TestManyBadKeysHoldUpAGoodOneOnlyForAProbe(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(flaky), worker.Debounce(0))
		f.invalidateAll(board, numbered("bad", 45))
		time.Sleep(3 * time.Second)
		require.NotEmpty(f, f.stats(board).BreakerError)

		f.invalidate("good")
		time.Sleep(2 * time.Second)
		require.NotNil(f, f.stored("good"))
		time.Sleep(10 * time.Second)
		require.Empty(f, f.stats(board).BreakerError, "their retries do not open it again")
	})
}
