package flight_test

import (
	"context"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/flight"
)

func TestASharedCallOutlivesItsFirstCallerAndEndsWithItsLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			group   flight.Group[string, int]
			callers sync.WaitGroup
			lasted  = make(chan time.Duration, 2)
			began   = time.Now()
		)
		for _, patience := range []time.Duration{time.Second, 2 * time.Second} {
			callers.Go(func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				_, err := group.Do(ctx, "k", func(ctx context.Context) (int, error) {
					<-ctx.Done()
					lasted <- time.Since(began)
					return 0, ctx.Err()
				})
				assert.ErrorIs(t, err, context.DeadlineExceeded)
			})
			synctest.Wait()
		}
		callers.Wait()
		require.Equal(t, 2*time.Second, <-lasted)
		require.Empty(t, lasted)
	})
}

func TestThoseWhoComeDuringACallShareTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			next     flight.Next[int]
			gatherer = flight.Gatherer[int, int]{Most: 10, Send: func(_ context.Context, _ string, calls []*flight.Call[int, int]) {
				time.Sleep(time.Second)
				for _, call := range calls {
					call.Out = len(calls)
				}
			}}
			callers sync.WaitGroup
		)
		for _, company := range []int{1, 3, 3, 3} {
			callers.Go(func() {
				got, err := next.Do(t.Context(), func(_ context.Context, callers int) (int, error) {
					time.Sleep(time.Second)
					return callers, nil
				})
				assert.NoError(t, err)
				assert.Equal(t, company, got)
			})
			callers.Go(func() {
				got, err := gatherer.Do(t.Context(), "line", 0)
				assert.NoError(t, err)
				assert.Equal(t, company, got)
			})
			synctest.Wait()
		}
		callers.Wait()
	})
}

func TestIsolateTurnsAnAbruptEndIntoAnError(t *testing.T) {
	require.NoError(t, flight.Isolate(func() {}))
	require.ErrorContains(t, flight.Isolate(func() { panic("boom") }), "boom")
	require.Error(t, flight.Isolate(runtime.Goexit))
}
