package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/flight"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/template"
	"github.com/settle/settle/internal/wake"
)

const (
	// catalogLife is how long a change of pattern or publicity takes to reach a server.
	catalogLife = time.Second
	// catalogPause bounds the load that requests for unknown names put on Redis.
	catalogPause = 20 * time.Millisecond
	// catalogMemory bridges the moment after a flush, until workers announce themselves again.
	catalogMemory = 5 * time.Second
)

// catalog is a copy of the fleet's catalogue, so that a hit stays one round trip.
type catalog struct {
	store   *store.Store
	copied  atomic.Pointer[catalogCopy]
	loading flight.Group[struct{}, *catalogCopy]
}

type catalogCopy struct {
	at         time.Time // when it was asked for
	aggregates map[string]*knownAggregate
}

type knownAggregate struct {
	public  bool
	expr    string
	pattern template.Pattern
	seen    time.Time
}

// find returns nil for an aggregate that no worker had announced when it was called.
func (c *catalog) find(ctx context.Context, name string) (*knownAggregate, error) {
	asked, copied := time.Now(), c.copied.Load()
	for copied == nil || copied.at.Before(asked) && (copied.aggregates[name] == nil || asked.Sub(copied.at) > catalogLife) {
		var err error
		if copied, err = c.loading.Do(ctx, struct{}{}, c.load); err != nil {
			return nil, err
		}
	}
	return copied.aggregates[name], nil
}

func (c *catalog) load(ctx context.Context) (*catalogCopy, error) {
	old := c.copied.Load()
	if old == nil {
		old = new(catalogCopy)
	}
	wake.Sleep(ctx, catalogPause-time.Since(old.at))
	fresh := &catalogCopy{at: time.Now(), aggregates: map[string]*knownAggregate{}}
	defs, err := c.store.Catalog(ctx)
	if err != nil {
		return nil, err
	}
	for name, known := range old.aggregates {
		if fresh.at.Sub(known.seen) < catalogMemory {
			fresh.aggregates[name] = known
		}
	}
	for name, def := range defs {
		known := &knownAggregate{public: def.Public, expr: def.KeyPattern, seen: fresh.at}
		if was := old.aggregates[name]; was != nil && was.expr == known.expr {
			known.pattern = was.pattern
		} else if known.pattern, err = template.ParsePattern(known.expr); err != nil {
			return nil, err
		}
		fresh.aggregates[name] = known
	}
	c.copied.Store(fresh)
	return fresh, nil
}
