package system

import (
	"context"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

// PubSub is the design that teams write by hand: every node hears every event
// and keeps a timer for each key, and whoever wins SETNX rebuilds.
var PubSub = &System{
	Name: "pubsub", Label: "Pub/Sub + SETNX (not durable)", Kind: Volatile, Patience: 2 * time.Second,
	work: pubSubWork, connect: pubSubConnect,
}

func pubSubWork(ctx context.Context, spec Spec, rebuild rebuildFunc) error {
	rdb := Dial(spec.Redis, 0)
	slots := make(chan struct{}, spec.Concurrency)
	fire := func(queue, key string) {
		slots <- struct{}{}
		defer func() { <-slots }()
		lock := "lock:" + queue + ":" + key
		won, err := rdb.SetNX(ctx, lock, 1, lockLease).Result()
		exitOn(err)
		if won {
			rebuild(ctx, queue, key)
			exitOn(rdb.Del(ctx, lock).Err())
		}
	}
	for _, queue := range spec.Queues {
		subscription := rdb.Subscribe(ctx, queue)
		if _, err := subscription.Receive(ctx); err != nil {
			return err
		}
		go debounce(subscription.Channel(), spec.Debounce, func(key string) { fire(queue, key) })
	}
	return nil
}

func debounce(messages <-chan *redis.Message, quiet time.Duration, fire func(key string)) {
	var mu sync.Mutex
	timers := map[string]*time.Timer{}
	for message := range messages {
		key := message.Payload
		mu.Lock()
		if timer, ok := timers[key]; ok {
			timer.Reset(quiet)
		} else {
			timers[key] = time.AfterFunc(quiet, func() {
				mu.Lock()
				delete(timers, key)
				mu.Unlock()
				fire(key)
			})
		}
		mu.Unlock()
	}
}

func pubSubConnect(_ context.Context, spec Spec) (sendFunc, error) {
	return pipelined(spec, func(ctx context.Context, pipe redis.Pipeliner, key string) {
		pipe.Publish(ctx, spec.Load.Queue, key)
	}), nil
}
