package workertest_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
	"github.com/settle/settle/worker/workertest"
)

func countEvents(_ context.Context, req handlers.Request) (int, error) { return req.Events, nil }

func TestABurstIsOneRebuild(t *testing.T) {
	workertest.Run(t, func(w *worker.Worker) {
		w.Handle("report", handlers.JSON(countEvents), worker.Debounce(time.Minute))
	}, func(t *testing.T, c *client.Client) {
		for range 3 {
			_, err := c.Invalidate(t.Context(), "report", "42")
			require.NoError(t, err)
			time.Sleep(40 * time.Second) // takes no real time
		}
		time.Sleep(21 * time.Second)
		events, err := client.GetJSON[int](t.Context(), c, "report", "42")
		require.NoError(t, err)
		require.Equal(t, 3, events)
	})
}
