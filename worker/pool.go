package worker

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"
)

const (
	// A connection that had only one key claimed for it would idle through each round trip
	// to Redis. So keys are claimed ahead, for as long as their queries take claimAhead in all.
	claimAhead = 50 * time.Millisecond
	// wholeConnection is the unit of a pool's load. A slot of a quick query stands for less.
	wholeConnection = 64
	// connectionPatience is how long a key waits that was claimed before its queries slowed down.
	connectionPatience = time.Second
)

var errNoConnection = errors.New("no connection came free")

// A pool is a database's connections, as the aggregates on it share them.
type pool struct {
	size  int
	users int
	free  *semaphore.Weighted
	load  int // guarded by slots.mu
}

// sharePools gives each aggregate the pool of its database, if that has a limit.
func sharePools(aggregates []*aggregate) {
	pools := map[*sql.DB]*pool{}
	for _, a := range aggregates {
		if a.database == nil {
			continue
		}
		if size := a.database.Stats().MaxOpenConnections; size > 0 && pools[a.database] == nil {
			pools[a.database] = &pool{size: size, free: semaphore.NewWeighted(int64(size))}
		}
		a.pool = pools[a.database]
		if a.pool != nil {
			a.pool.users++
		}
	}
	for _, a := range aggregates {
		if a.pool != nil {
			a.connections = semaphore.NewWeighted(int64(a.pool.mostForOne()))
		}
	}
}

// mostForOne leaves the last connection to an aggregate that has none.
func (p *pool) mostForOne() int {
	if p.users > 1 {
		return max(p.size-1, 1)
	}
	return p.size
}

func (p *pool) hasRoomFor(sh *share) bool {
	switch {
	case p == nil:
		return true
	case sh.held == 0:
		return p.load < p.size*wholeConnection
	default:
		return p.load+sh.connection <= p.mostForOne()*wholeConnection
	}
}

// connectionPerSlot returns how much of a connection a key stands for whose query takes that long.
func connectionPerSlot(takes time.Duration) int {
	return min(1+int(wholeConnection*takes/claimAhead), wholeConnection)
}

// connect waits until the handler can have a connection at once.
func (a *aggregate) connect(ctx context.Context) error {
	if a.pool == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, connectionPatience)
	defer cancel()
	if a.connections.Acquire(ctx, 1) != nil {
		return errNoConnection
	}
	if a.pool.free.Acquire(ctx, 1) != nil {
		a.connections.Release(1)
		return errNoConnection
	}
	return nil
}

func (a *aggregate) disconnect() {
	if a.pool != nil {
		a.pool.free.Release(1)
		a.connections.Release(1)
	}
}
