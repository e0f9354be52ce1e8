// Embed is a poll whose results are kept fresh by a worker in the app's own process.
package main

import (
	"cmp"
	"context"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, cmp.Or(os.Getenv("REDIS_ADDR"), "127.0.0.1:6379"), listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

// run serves until ctx ends, and then finishes the requests and rebuilds under way.
func run(ctx context.Context, redisAddr string, listener net.Listener) error {
	rdb := redis.NewClient(&redis.Options{Addr: redisAddr, ContextTimeoutEnabled: true})
	defer rdb.Close()
	app := &polls{rdb: rdb, settle: client.New(rdb)}

	w, err := worker.New(rdb, worker.Options{Logger: zerolog.New(os.Stderr).Level(zerolog.InfoLevel)})
	if err != nil {
		return err
	}
	w.Handle("results", handlers.JSON(app.count), worker.Debounce(100*time.Millisecond))

	server := &http.Server{Handler: app.routes(), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	// The worker stops last, since a request under way may be waiting for a rebuild.
	working, stopWorking := context.WithCancel(context.WithoutCancel(ctx))
	defer stopWorking()
	group.Go(func() error { return w.Run(working) })
	group.Go(func() error {
		<-ctx.Done()
		defer stopWorking()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	group.Go(func() error {
		if err := server.Serve(listener); ctx.Err() == nil {
			return err
		}
		return nil
	})
	return group.Wait()
}
