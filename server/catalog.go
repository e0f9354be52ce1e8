package server

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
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
	hasTags bool
	expr    string
	pattern template.Pattern
	others  *queue.Patterns

	missingSince time.Time // from the catalogue; zero while it is there
}

// find returns nil for an aggregate that no worker had announced by the time asked.
func (c *catalog) find(ctx context.Context, name string, asked time.Time) (*knownAggregate, error) {
	copied := c.copied.Load()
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
	defs, err := fleet.Catalog(ctx, c.store)
	if err != nil {
		return nil, err
	}
	for name, known := range old.aggregates {
		remembered := *known
		if known.missingSince.IsZero() {
			remembered.missingSince = fresh.at
			// An idle server's copy can be from before the aggregate was made private.
			remembered.public = known.public && fresh.at.Sub(old.at) < catalogMemory
		}
		if fresh.at.Sub(remembered.missingSince) < catalogMemory {
			fresh.aggregates[name] = &remembered
		}
	}
	for name, def := range defs {
		known := &knownAggregate{public: def.Public, hasTags: def.Tags, expr: def.KeyPattern, others: queue.Of(c.store, name).Patterns()}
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
