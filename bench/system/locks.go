package system

import (
	"context"
	"math"
	"time"

	"github.com/bsm/redislock"
	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

const (
	lockLease = 10 * time.Second
	lockWait  = time.Minute
)

// A Locker waits for a lock and takes it.
type Locker func(ctx context.Context, name string) (release func(context.Context) error, err error)

// Both peers wait by polling. Each runs as its documentation shows it, and
// again at a pace that trades Redis's CPU for speed.
var (
	Redislock      = &System{Name: "redislock", Label: "redislock, 100 ms retry", Locker: redislockEvery(100 * time.Millisecond)}
	RedislockTuned = &System{Name: "redislock-1ms", Label: "redislock, 1 ms retry", Locker: redislockEvery(time.Millisecond)}
	Redsync        = &System{Name: "redsync", Label: "redsync, default retry", Locker: redsyncWith()}
	RedsyncTuned   = &System{Name: "redsync-1ms", Label: "redsync, 1 ms retry", Locker: redsyncWith(redsync.WithRetryDelay(time.Millisecond))}
)

func redislockEvery(retry time.Duration) func(*redis.Client) Locker {
	return func(rdb *redis.Client) Locker {
		c, options := redislock.New(rdb), &redislock.Options{RetryStrategy: redislock.LinearBackoff(retry)}
		return func(ctx context.Context, name string) (func(context.Context) error, error) {
			lock, err := c.Obtain(ctx, name, lockLease, options)
			if err != nil {
				return nil, err
			}
			return lock.Release, nil
		}
	}
}

func redsyncWith(options ...redsync.Option) func(*redis.Client) Locker {
	options = append(options, redsync.WithExpiry(lockLease), redsync.WithTries(math.MaxInt))
	return func(rdb *redis.Client) Locker {
		r := redsync.New(goredis.NewPool(rdb))
		return func(ctx context.Context, name string) (func(context.Context) error, error) {
			mutex := r.NewMutex(name, options...)
			if err := mutex.LockContext(ctx); err != nil {
				return nil, err
			}
			return func(ctx context.Context) error {
				_, err := mutex.UnlockContext(ctx)
				return err
			}, nil
		}
	}
}
