package store

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Room is how much memory a server has left. As it fills, misses are refused first, since anyone
// may be able to cause them; then producers, by Redis itself; and last the rebuilds that would grow it.
//
// The zero Room is that of a server which has no limit, makes its own room by eviction, or does not tell.
type Room struct{ left, limit int64 }

// IsNearlyFull reports whether what is left must be kept for producers.
func (r Room) IsNearlyFull() bool {
	const mostKept = 64 << 20
	return r.left < min(r.limit/5, mostKept)
}

// IsOverdrawn reports whether commits have added all that they may past maxmemory, so that the fleet drains.
func (r Room) IsOverdrawn() bool {
	const overdraft = 32 << 20
	return r.left < -overdraft
}

type roomReading struct {
	Room
	at time.Time
}

// Room returns that of the server which holds k. Some services refuse INFO in a script, so Go asks.
func (s *Store) Room(ctx context.Context, k Keys) Room {
	const readingLasts = 10 * time.Millisecond
	server, address, err := s.master(ctx, k.Absent())
	if err != nil {
		return Room{}
	}
	if last, ok := s.rooms.Load(address); ok && time.Since(last.(*roomReading).at) < readingLasts {
		return last.(*roomReading).Room
	}

	reading, info := &roomReading{at: time.Now()}, redis.NewInfoCmd(ctx, "info", "memory")
	_ = server.Process(ctx, info) // then it has no items
	number := func(name string) int64 {
		n, _ := strconv.ParseInt(info.Item("Memory", name), 10, 64)
		return n
	}
	if limit := number("maxmemory"); limit > 0 && info.Item("Memory", "maxmemory_policy") == "noeviction" {
		reading.Room = Room{limit: limit, left: limit - number("used_memory") + number("mem_not_counted_for_evict")}
	}
	s.rooms.Store(address, reading)
	return reading.Room
}

// A Condition says whether a Redis that answers reads would take writes too.
type Condition struct {
	Refusal    string // Redis's answer to a write, if that is an error
	NearlyFull bool   // so that misses are refused
}

// Condition returns that of the server which holds k. It changes nothing.
func (s *Store) Condition(ctx context.Context, k Keys) (Condition, error) {
	condition := Condition{NearlyFull: s.Room(ctx, k).IsNearlyFull()}
	err := UnlessNil(s.rdb.Do(ctx, "set", k.Absent(), "", "xx").Err())
	if _, isRefusal := errors.AsType[redis.Error](err); isRefusal {
		condition.Refusal, err = err.Error(), nil
	}
	return condition, err
}
