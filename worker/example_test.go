package worker_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

func loadBoard(_ context.Context, req handlers.Request) ([]string, error) {
	return []string{"the winner of contest " + req.Key}, nil // your slow query
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	server, err := miniredis.Run()
	check(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { check(rdb.Close()) }()
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)

	w, err := worker.New(rdb, worker.Options{Logger: zerolog.New(os.Stderr)})
	check(err)
	w.Handle("leaderboard", handlers.JSON(loadBoard), worker.Debounce(time.Second))
	go func() { stopped <- w.Run(ctx) }() // drains when ctx ends

	c := client.New(rdb)
	receipt, err := c.Invalidate(ctx, "leaderboard", "42") // after each change
	check(err)
	value, err := c.Get(ctx, "leaderboard", "42", client.After(receipt))
	check(err)

	fmt.Printf("%s\n", value.Data)
	stop()
	check(<-stopped)
	// Output: ["the winner of contest 42"]
}
