package routes_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/embedded"
	"github.com/settle/settle/worker/routes"
)

func ExampleStream() {
	ctx, rdb, done := exampleRedis()
	defer done()

	router := routes.New(client.New(rdb), routes.Options{})
	err := router.Add(routes.Route{
		Source:     routes.Stream("scoreboard.events"),
		When:       map[string][]string{"reason": {"solve", "user_banned"}},
		Invalidate: []event.Target{{Aggregate: "leaderboard", Key: "{contest_id}"}},
	})
	if err != nil {
		panic(err)
	}
	go router.Run(ctx) //nolint:errcheck // fails only if called twice

	rdb.XAdd(ctx, &redis.XAddArgs{Stream: "scoreboard.events", Values: []string{"reason", "login", "contest_id", "7"}})
	rdb.XAdd(ctx, &redis.XAddArgs{Stream: "scoreboard.events", Values: []string{"reason", "solve", "contest_id", "42"}})

	printInvalidation(ctx, rdb, "leaderboard")
	// Output: leaderboard: key 42, reason solve
}

func ExampleTopic() {
	ctx, rdb, done := exampleRedis()
	defer done()
	broker := gochannel.NewGoChannel(gochannel.Config{Persistent: true}, nil) // or Kafka, AMQP, NATS…
	defer broker.Close()

	router := routes.New(client.New(rdb), routes.Options{})
	err := router.Add(routes.Route{
		Source:     routes.Topic(broker, "orders"),
		Invalidate: []event.Target{{Aggregate: "revenue", Key: "{shop.id}"}},
	})
	if err != nil {
		panic(err)
	}
	go router.Run(ctx) //nolint:errcheck // fails only if called twice

	_ = broker.Publish("orders", message.NewMessage("1", []byte(`{"shop": {"id": 9007199254740993}, "reason": "paid"}`)))

	printInvalidation(ctx, rdb, "revenue")
	// Output: revenue: key 9007199254740993, reason paid
}

func exampleRedis() (ctx context.Context, rdb *redis.Client, done func()) {
	server, err := embedded.Listen("127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	ctx, cancel := context.WithCancel(context.Background())
	return ctx, rdb, func() {
		cancel()
		_ = rdb.Close()
		server.Close()
	}
}

func printInvalidation(ctx context.Context, rdb *redis.Client, aggregate string) {
	streams, err := rdb.XRead(ctx, &redis.XReadArgs{Streams: []string{"settle:{" + aggregate + "}:events", "0"}, Block: time.Minute}).Result()
	if err != nil {
		log.Fatal(err)
	}
	fields := streams[0].Messages[0].Values
	fmt.Printf("%s: key %s, reason %s\n", aggregate, fields["key"], fields["reason"])
}
