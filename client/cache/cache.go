// Package cache is a look-aside cache on Redis that needs no worker.
//
// On a miss, one caller in the whole fleet runs the loader, and the others wait for
// its result; if it dies, one of them takes over. A [Cache.Put] or [Cache.Evict]
// during a load wins: the slow loader does not store its older result. A key that is
// being read is loaded again shortly before it expires. Values are stored as JSON.
package cache

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/values"
)

// A Loader gets a key's value from its source. It returns [client.ErrAbsent] if there
// is none, which is cached too. Any other error goes to the callers, and is not stored.
//
// Its context is shared by all who wait for it, and ends when the last has left.
// Ahead of expiry it runs after Fetch has returned, so it must not use what belongs
// to one request, such as a transaction.
type Loader[T any] func(ctx context.Context, key string) (T, error)

// A Cache holds values of one type under one name. It is safe for concurrent use.
type Cache[T any] struct {
	options
	name  string
	store *store.Store
	hub   *wake.Hub

	loads      flight.Group[string, loaded]
	refreshing sync.Map // keys being loaded ahead of their expiry
	// ticks orders fetches against requests to Redis. A clock may give both the same time.
	ticks atomic.Int64
}

// An Option configures a [Cache].
type Option func(*options)

type options struct {
	ttl, absentTTL, lease, timeout time.Duration
	strict                         bool
	onError                        func(error)
}

// AbsentTTL is how long "not found" is cached: a tenth of the TTL by default, and at most a minute.
func AbsentTTL(d time.Duration) Option { return func(o *options) { o.absentTTL = d } }

// Lease is how long others wait for a loader whose process has died: 10s by default.
func Lease(d time.Duration) Option { return func(o *options) { o.lease = max(d, lease.Shortest) } }

// Timeout limits one call of the loader: 30s by default, or if d is not positive.
func Timeout(d time.Duration) Option { return func(o *options) { o.timeout = d } }

// OnError calls hook with each error that no caller gets: a fault of Redis that
// Fetch worked around, or a loader's failure ahead of expiry.
func OnError(hook func(error)) Option {
	// It may run where no caller could recover from its panic.
	return func(o *options) { o.onError = func(err error) { _ = flight.Isolate(func() { hook(err) }) } }
}

// RequireRedis makes Fetch fail while Redis does. By default it calls the loader
// instead, once per key at a time in each process.
func RequireRedis() Option { return func(o *options) { o.strict = true } }

// New returns the cache of that name, whose values live for ttl, or for ever if that is 0.
// With any other ttl under a millisecond, every call fails.
func New[T any](c *client.Client, name string, ttl time.Duration, opts ...Option) *Cache[T] {
	o := options{ttl: ttl, absentTTL: time.Minute, lease: lease.Default}
	if ttl > 0 {
		o.absentTTL = min(ttl/10, time.Minute)
	}
	for _, apply := range opts {
		apply(&o)
	}
	if o.timeout <= 0 {
		o.timeout = defaultTimeout
	}
	if o.onError == nil {
		o.onError = func(error) {}
	}
	return &Cache[T]{options: o, name: name, store: store.New(c.Redis(), c.Namespace()), hub: wake.NewHub(c.Redis())}
}

// Fetch returns the key's value, from the cache or else from load.
func (c *Cache[T]) Fetch(ctx context.Context, key string, load Loader[T]) (value T, err error) {
	if err := c.check(key); err != nil {
		return value, err
	}
	began := c.ticks.Load()
	entry, fault := values.NewCacheKey(c.store, c.name, key).Read(ctx)
	if entry != nil && !entry.Absent {
		// An entry of an older shape of T is a miss, or it would fail until it expired.
		if err := json.Unmarshal(entry.Data, &value); err != nil {
			c.onError(c.describe(key, err))
			return c.miss(ctx, key, load, began, entry, nil)
		}
	}
	if entry == nil {
		return c.miss(ctx, key, load, began, nil, fault)
	}
	if entry.Absent {
		return value, c.describe(key, client.ErrAbsent)
	}
	if entry.Life.Ending() {
		c.refresh(ctx, key, load, entry)
	}
	return value, nil
}

func (c *Cache[T]) miss(ctx context.Context, key string, load Loader[T], began int64, replace *values.Cached, fault error) (value T, err error) {
	for ctx.Err() == nil {
		result, err := c.loads.Do(ctx, key, func(ctx context.Context) (loaded, error) {
			if fault != nil {
				return c.withoutRedis(ctx, key, load, fault)
			}
			return c.loadOnce(ctx, key, load, replace)
		})
		switch {
		case err != nil:
			return value, c.describe(key, err)
		case result.asOf <= began && (fault == nil || !result.offline):
			continue // we joined a load that a Put or Evict may have overtaken before we began
		case result.entry.Absent:
			return value, c.describe(key, client.ErrAbsent)
		}
		return value, c.describe(key, json.Unmarshal(result.entry.Data, &value))
	}
	return value, c.describe(key, context.Cause(ctx))
}

// Put stores a value, and overrules any load under way.
func (c *Cache[T]) Put(ctx context.Context, key string, value T) error {
	entry, err := c.entryOf(value, 0)
	if err = errors.Join(c.check(key), err); err == nil {
		err = values.NewCacheKey(c.store, c.name, key).Put(ctx, entry)
	}
	return c.describe(key, err)
}

// Evict deletes a value, and overrules any load under way. Call it after the change
// has committed.
func (c *Cache[T]) Evict(ctx context.Context, key string) error {
	if err := c.check(key); err != nil {
		return err
	}
	return c.describe(key, values.NewCacheKey(c.store, c.name, key).Put(ctx, nil))
}

func (c *Cache[T]) entryOf(value T, took time.Duration) (*values.Cached, error) {
	data, err := json.Marshal(value)
	return &values.Cached{Data: data, Life: values.Life{TTL: c.ttl, Took: took, Seed: rand.Uint64()}}, err
}

func (c *Cache[T]) check(key string) error {
	if c.ttl != 0 && c.ttl < time.Millisecond {
		return fmt.Errorf("%w: the ttl %v is under a millisecond; is its unit missing?", event.ErrInvalid, c.ttl)
	}
	return errors.Join(keyspace.CheckNamespace(c.store.Namespace()), event.CheckKey(key))
}

func (c *Cache[T]) describe(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cache %q, key %.80q: %w", c.name, key, err)
}
