// A user's program: it embeds a worker, and invalidates and reads under a lock.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/lockmgr"
	"github.com/settle/settle/worker"
)

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	rdb := redis.NewClient(&redis.Options{Addr: os.Args[1]})

	w, err := worker.New(rdb, worker.Options{})
	if err != nil {
		log.Fatal(err)
	}
	w.Handle("report", handlers.JSON(func(_ context.Context, req handlers.Request) (string, error) {
		return "report " + req.Key, nil
	}))
	go func() {
		if err := w.Run(ctx); err != nil {
			log.Fatal(err)
		}
	}()
	for w.Ready() != nil && ctx.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}

	c := client.New(rdb)
	err = lockmgr.New(rdb).Do(ctx, "report", func(ctx context.Context, _ int64) error {
		receipt, err := c.Invalidate(ctx, "report", "42")
		if err != nil {
			return err
		}
		value, err := c.Get(ctx, "report", "42", client.After(receipt))
		fmt.Println(string(value.Data))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
