package wake_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/wake"
)

func TestEachTimerRingsAtItsOwnTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var timers wake.Timers
		began, rang := time.Now(), make(chan time.Duration, 10)
		after := func(d time.Duration) *wake.Timer {
			return timers.At(began.Add(d), func() { rang <- time.Since(began) })
		}
		after(5 * time.Second)
		after(time.Second).Stop()
		after(2 * time.Second).Reset(began.Add(7 * time.Second))
		after(9 * time.Second).Reset(began.Add(3 * time.Second))

		time.Sleep(time.Minute)
		require.Len(t, rang, 3)
		require.Equal(t, []time.Duration{3 * time.Second, 5 * time.Second, 7 * time.Second}, []time.Duration{<-rang, <-rang, <-rang})
	})
}

func TestATimeoutEndsItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := new(wake.Timers).WithTimeout(t.Context(), time.Second)
		defer cancel()
		deadline, _ := ctx.Deadline()
		require.NoError(t, ctx.Err())
		<-ctx.Done()
		require.Equal(t, deadline, time.Now())
		require.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
	})
}
