// Package system holds everything that is measured: Settle and its peers, each
// at the settings that bench/README.md lists, and the worker, producer and
// locker processes that run them.
package system

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Kind says what a system's figures stand for.
type Kind int

const (
	Peer     Kind = iota // what Settle is judged against
	Subject              // Settle
	Released             // Settle as it was last released; never a peer
	Volatile             // a peer that loses events when a worker dies
	Limit                // does only the part of the work that nobody can avoid
)

// A System either keeps keys fresh or hands out locks.
type System struct {
	Name  string // on the command line
	Label string // in tables
	Kind  Kind

	// Patience is how long it may go without a rebuild and still have one to come.
	Patience time.Duration
	// MinDebounce replaces a shorter debounce, which it would refuse.
	MinDebounce time.Duration
	// Script is the Node.js program that stands in for work and connect.
	Script string
	// Migrate, if set, prepares the PostgreSQL database that it needs.
	Migrate func(ctx context.Context, url string) error
	// Locker, if set, makes one independent user of locks.
	Locker func(rdb *redis.Client) Locker

	// work starts a worker that lives until ctx ends, and returns once it is ready.
	work    func(ctx context.Context, spec Spec, rebuild rebuildFunc) error
	connect func(ctx context.Context, spec Spec) (sendFunc, error)
}

type (
	// A rebuildFunc is the handler that every system runs.
	rebuildFunc func(ctx context.Context, queue, key string) []byte
	// A sendFunc returns once an event for each key is accepted. It may reorder keys.
	sendFunc func(ctx context.Context, keys []string) error
)

// Works reports whether s has workers.
func (s *System) Works() bool { return s.work != nil || s.Script != "" }

// IsSettle reports whether s is Settle, from the checkout or the release.
func (s *System) IsSettle() bool { return s.Kind == Subject || s.Kind == Released }

// All lists every system.
var All = []*System{
	Settle, Release, SettleXADD, ReleaseXADD, Asynq, AsynqTuned, AsynqGroups, River, RiverSnooze, BullMQ, PubSub, XADD,
	AsynqHashed, RiverPriority, BullMQPriority,
	Redislock, RedislockTuned, Redsync, RedsyncTuned,
}

// poolSize allows a connection for every rebuild or sender, and some to spare,
// so that no system queues for one.
const poolSize = Concurrency + 16

// Dial returns a client of one Redis.
func Dial(addr string, db int) *redis.Client {
	return redis.NewClient(&redis.Options{Addr: addr, DB: db, PoolSize: poolSize, ReadTimeout: time.Minute})
}

// Dial is like the function, but also serves a Cluster, which has only one database.
func (spec Spec) Dial(db int) redis.UniversalClient {
	if !spec.Cluster {
		return Dial(spec.Redis, db)
	}
	return redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{spec.Redis}, PoolSize: poolSize, ReadTimeout: time.Minute})
}
