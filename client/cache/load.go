package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/values"
)

const (
	defaultTimeout = 30 * time.Second
	// slowPoll is the timer behind Pub/Sub.
	slowPoll = time.Second
	// endTimeout bounds the end of a load, which must not depend on its callers staying.
	endTimeout = 2 * time.Second
)

// loaded is an entry that no Put or Evict had replaced at the tick asOf.
type loaded struct {
	entry *values.Cached
	asOf  int64
	// offline marks a load without Redis. All who cannot reach Redis share it, however late they came.
	offline bool
}

// loadOnce loads the key under its lease, or waits for whoever has that.
func (c *Cache[T]) loadOnce(ctx context.Context, key string, load Loader[T], replace *values.Cached) (loaded, error) {
	cached, token := values.NewCacheKey(c.store, c.name, key), rand.Text()
	var news wake.Signal
	for {
		sent, asOf := time.Now(), c.ticks.Add(1)
		entry, version, busy, err := cached.Begin(ctx, token, c.lease, replace)
		switch {
		case ctx.Err() != nil && version == "":
			return loaded{}, context.Cause(ctx)
		case err != nil:
			return c.withoutRedis(ctx, key, load, err)
		case entry != nil:
			return loaded{entry: entry, asOf: asOf}, nil
		case version != "":
			return c.own(ctx, key, load, token, version, sent)
		case news == nil:
			// Look once more after listening, in case the load ended in between.
			news = wake.NewSignal()
			defer c.hub.Listen(cached.Channel(), func(string) { news.Raise() })()
		default:
			news.Wait(ctx, min(busy+time.Millisecond, slowPoll))
		}
	}
}

// own runs the loader while it holds the lease that was asked for at sent.
func (c *Cache[T]) own(ctx context.Context, key string, load Loader[T], token, version string, sent time.Time) (loaded, error) {
	cached := values.NewCacheKey(c.store, c.name, key)
	// A lost lease only keeps the result from being stored; our callers still want it.
	held := lease.Hold(ctx, sent, c.lease)
	held.Keep(func(ctx context.Context) (bool, error) { return cached.Renew(ctx, token, c.lease) })
	asOf := c.ticks.Add(1)
	entry, err := c.call(ctx, key, load)
	held.End(nil)

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), endTimeout)
	defer cancel()
	result, kept, ending := loaded{entry: entry, asOf: asOf}, entry, c.ticks.Add(1)
	if entry != nil && entry.Absent && c.absentTTL <= 0 {
		kept = nil
	}
	stored, fault := cached.End(ctx, token, version, kept)
	if fault != nil {
		c.onError(c.describe(key, fault))
	}
	if stored {
		result.asOf = ending
	}
	return result, err
}

func (c *Cache[T]) withoutRedis(ctx context.Context, key string, load Loader[T], fault error) (loaded, error) {
	if c.strict {
		return loaded{}, fault
	}
	c.onError(c.describe(key, fault))
	asOf := c.ticks.Add(1)
	entry, err := c.call(ctx, key, load)
	return loaded{entry: entry, asOf: asOf, offline: true}, err
}

// call runs the loader. It returns at the timeout even if the loader does not, and
// makes an error of a panic, so that the lease is always freed.
func (c *Cache[T]) call(ctx context.Context, key string, load Loader[T]) (*values.Cached, error) {
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	began := time.Now()
	value, err := new(flight.Group[string, T]).Do(ctx, key, func(context.Context) (T, error) {
		value, err := load(ctx, key)
		_ = errors.Is(err, client.ErrAbsent) // if this panics, as on a nil pointer, let it be here
		return value, err
	})
	if errors.Is(err, client.ErrAbsent) {
		return &values.Cached{Absent: true, Life: values.Life{TTL: c.absentTTL}}, nil
	}
	if err != nil {
		return nil, err
	}
	entry, err := c.entryOf(value, time.Since(began))
	if err != nil {
		return nil, err
	}
	return entry, nil
}

// refresh replaces an entry that is about to expire, unless someone is at it already.
// Its goroutine ends with the loader's timeout.
func (c *Cache[T]) refresh(ctx context.Context, key string, load Loader[T], entry *values.Cached) {
	if _, busy := c.refreshing.LoadOrStore(key, struct{}{}); busy {
		return
	}
	go func(ctx context.Context) {
		token, sent := rand.Text(), time.Now()
		_, version, _, err := values.NewCacheKey(c.store, c.name, key).Begin(ctx, token, c.lease, entry)
		if version != "" {
			_, err = c.own(ctx, key, load, token, version, sent)
		}
		if err != nil {
			c.onError(c.describe(key, err))
		}
		// A pause, so that a hot key's readers hammer neither Redis nor a failing source.
		time.AfterFunc(min(c.ttl/20, slowPoll), func() { c.refreshing.Delete(key) })
	}(context.WithoutCancel(ctx))
}
