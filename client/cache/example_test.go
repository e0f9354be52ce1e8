package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/cache"
)

func Example() {
	ctx := context.Background()
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer rdb.Close()
	table := map[string]int{"tea": 3}

	prices := cache.New[int](client.New(rdb), "prices", 10*time.Minute)
	load := func(ctx context.Context, item string) (int, error) {
		price, ok := table[item] // your query
		if !ok {
			return 0, client.ErrAbsent
		}
		return price, nil
	}
	fmt.Println(prices.Fetch(ctx, "tea", load)) // loads 3

	table["tea"] = 4
	fmt.Println(prices.Fetch(ctx, "tea", load)) // still 3
	if err := prices.Evict(ctx, "tea"); err != nil {
		log.Print(err)
	}
	fmt.Println(prices.Fetch(ctx, "tea", load)) // loads 4

	_, err = prices.Fetch(ctx, "gold", load)
	fmt.Println(errors.Is(err, client.ErrAbsent))
	// Output:
	// 3 <nil>
	// 3 <nil>
	// 4 <nil>
	// true
}
