package system

import (
	"context"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/lockmgr"
	"github.com/settle/settle/worker"
)

// Settle holds rebuilds back while it reads a backlog, so silence says little.
const settlePatience = 20 * time.Second

var (
	Settle = &System{
		Name: "settle", Label: "Settle", Kind: Subject, Patience: settlePatience,
		work: settleWork, connect: settleConnect, Locker: settleLocker,
	}
	// SettleXADD is Settle without its client, which merges identical invalidations.
	SettleXADD = &System{
		Name: "settle-xadd", Label: "Settle, fed by plain XADD", Kind: Subject, Patience: settlePatience,
		work: settleWork, connect: xaddConnect,
	}
	// Release runs these same functions, in a program that was built against
	// the released source.
	Release = &System{
		Name: "release", Label: "The release", Kind: Released, Patience: settlePatience,
		work: settleWork, connect: settleConnect, Locker: settleLocker,
	}
	ReleaseXADD = &System{
		Name: "release-xadd", Label: "The release, fed by plain XADD", Kind: Released, Patience: settlePatience,
		work: settleWork, connect: xaddConnect,
	}
	XADD = &System{Name: "xadd", Label: "XADD alone (the limit)", Kind: Limit, connect: xaddConnect}
)

// EventStream names the stream that Settle reads an aggregate's invalidations from.
func EventStream(aggregate string) string { return "settle:{" + aggregate + "}:events" }

func settleWork(ctx context.Context, spec Spec, rebuild rebuildFunc) error {
	w, err := worker.New(spec.Dial(0), worker.Options{
		Concurrency: spec.Concurrency,
		Logger:      zerolog.New(os.Stderr).Level(zerolog.WarnLevel),
	})
	if err != nil {
		return err
	}
	handler := handlers.Func(func(ctx context.Context, req handlers.Request) (handlers.Result, error) {
		return handlers.Result{Data: rebuild(ctx, req.Aggregate, req.Key)}, nil
	})
	policies := []worker.Policy{worker.Debounce(spec.Debounce)}
	if spec.Tenants {
		policies = append(policies, worker.KeyPattern("(?P<org>[^/]+)/.*"), worker.FairBy("{org}"))
	}
	for _, aggregate := range spec.Queues {
		w.Handle(aggregate, handler, policies...)
	}
	go func() { exitOn(w.Run(ctx)) }()
	for w.Ready() != nil {
		time.Sleep(time.Millisecond)
	}
	return nil
}

func settleConnect(_ context.Context, spec Spec) (sendFunc, error) {
	c := client.New(spec.Dial(0))
	return func(ctx context.Context, keys []string) error {
		if len(keys) == 1 {
			_, err := c.Invalidate(ctx, spec.queueOf(keys[0]), keys[0])
			return err
		}
		batch := make([]event.Invalidation, len(keys))
		for i, key := range keys {
			batch[i] = event.Invalidation{Aggregate: spec.queueOf(key), Key: key}
		}
		_, err := c.Emit(ctx, batch...)
		return err
	}, nil
}

func xaddConnect(_ context.Context, spec Spec) (sendFunc, error) {
	stream := EventStream(spec.Load.Queue)
	return pipelined(spec, func(ctx context.Context, pipe redis.Pipeliner, key string) {
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: stream, Values: []string{"key", key}})
	}), nil
}

// pipelined sends a batch as one command for each key, in one round trip.
func pipelined(spec Spec, add func(ctx context.Context, pipe redis.Pipeliner, key string)) sendFunc {
	rdb := Dial(spec.Redis, 0)
	return func(ctx context.Context, keys []string) error {
		pipe := rdb.Pipeline()
		for _, key := range keys {
			add(ctx, pipe, key)
		}
		_, err := pipe.Exec(ctx)
		return err
	}
}

func settleLocker(rdb *redis.Client) Locker {
	m := lockmgr.New(rdb)
	return func(ctx context.Context, name string) (func(context.Context) error, error) {
		lock, err := m.Acquire(ctx, name, lockmgr.Lease(lockLease), lockmgr.Wait(lockWait))
		if err != nil {
			return nil, err
		}
		return lock.Release, nil
	}
}
