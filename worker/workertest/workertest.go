// Package workertest tests handlers and their policies with no Redis server and no
// real waiting.
package workertest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/embedded"
	"github.com/settle/settle/worker"
)

// Run starts a real worker on an in-memory Redis, with the aggregates that handle
// gives it, and calls test with a client of it. Failed rebuilds go to t's log.
//
// All of it runs in a [synctest] bubble: time.Sleep returns at once, having let
// exactly that much happen. So handlers may not use the network, and channels and
// timers that they share with the test must be made inside handle or test.
func Run(t *testing.T, handle func(w *worker.Worker), test func(t *testing.T, c *client.Client)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		rdb, closeRedis := embedded.InBubble()
		defer closeRedis()
		defer time.Sleep(time.Minute) // lets idle subscriptions end

		w, err := worker.New(rdb, worker.Options{ShutdownGrace: -1, Logger: zerolog.New(t.Output()).Level(zerolog.WarnLevel)})
		if err != nil {
			t.Fatal(err)
		}
		handle(w)
		ctx, stop := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() { ended <- w.Run(ctx) }()
		defer func() {
			stop()
			if err := <-ended; err != nil {
				t.Error(err)
			}
		}()
		synctest.Wait()
		if len(ended) == 0 {
			test(t, client.New(rdb))
		}
	})
}
