package store

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/settle/settle/internal/store/script"
)

var (
	cacheBeginScript = newScript[cacheArgs, cacheBegun]("cache_begin")
	cacheRenewScript = newScript[cacheArgs, cacheRenewed]("cache_renew")
	cacheEndScript   = newScript[cacheArgs, cacheEnded]("cache_end")
	cachePutScript   = newScript[cacheArgs, script.None]("cache_put")
)

type (
	// Each of the scripts takes some of these.
	cacheArgs struct {
		Token   string `lua:"token,optional"`
		Lease   Millis `lua:"lease,text,optional"`
		Replace string `lua:"replace,optional"`
		Version string `lua:"version,optional"`
		Channel string `lua:"channel,optional"`
		Entry   []byte `lua:"entry,optional"`
		TTL     Millis `lua:"ttl,text,optional"`
	}
	cacheBegun struct {
		Entry   string `lua:"entry"`
		Version string `lua:"version"`
		Busy    Millis `lua:"busy"`
	}
	cacheRenewed struct {
		Owned bool `lua:"owned"`
	}
	cacheEnded struct {
		Stored bool `lua:"stored"`
	}
)

// Cached is an entry of a look-aside cache. It is stored as a header line,
// "stamp took ttl absent", and then its bytes.
type Cached struct {
	Data   []byte
	Absent bool
	Life   Life // its Seed tells this entry from others of the same key
}

func (c *Cached) encode() []byte {
	if c == nil {
		return nil
	}
	return append(fmt.Appendf(nil, "%d %d %d %t\n", c.Life.Seed, ToMillis(c.Life.Took), ToMillis(c.Life.TTL), c.Absent), c.Data...)
}

func (c *Cached) ttl() Millis {
	if c == nil {
		return 0
	}
	return ToMillis(c.Life.TTL)
}

// decodeCached returns nil for anything but an entry, which the next load replaces.
func decodeCached(stored []byte) *Cached {
	header, data, _ := bytes.Cut(stored, []byte{'\n'})
	f := bytes.Fields(header)
	if len(f) != 4 {
		return nil
	}
	seed, _ := strconv.ParseUint(string(f[0]), 10, 64)
	took, _ := strconv.ParseInt(string(f[1]), 10, 64)
	ttl, _ := strconv.ParseInt(string(f[2]), 10, 64)
	return &Cached{Data: data, Absent: string(f[3]) == "true", Life: Life{Left: Never, TTL: Millis(ttl).Duration(), Took: Millis(took).Duration(), Seed: seed}}
}

// A CacheKey is one key of a look-aside cache.
type CacheKey struct {
	store *Store
	keys  keys
}

// CacheKey returns the handle on a key of the named cache.
func (s *Store) CacheKey(cache, key string) CacheKey { return CacheKey{s, s.cached(cache, key)} }

// Channel is where the end of a load, and a put, are announced.
func (k CacheKey) Channel() string { return k.keys.done() }

// Read returns the entry in one round trip, or nil if there is none.
func (k CacheKey) Read(ctx context.Context) (*Cached, error) {
	if err := k.store.CheckFormat(ctx); err != nil {
		return nil, err
	}
	pipe, key := k.store.rdb.Pipeline(), k.keys.load()[0]
	stored, left := pipe.Get(ctx, key), pipe.PTTL(ctx, key)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, unlessNil(err)
	}
	data, _ := stored.Bytes()
	entry := decodeCached(data)
	if entry != nil && left.Val() > 0 {
		entry.Life.Left = left.Val()
	}
	return entry, nil
}

// Begin returns the entry, unless there is none or it is the one to replace. Then
// it takes the lease and returns the key's version, or says how long another has it.
func (k CacheKey) Begin(ctx context.Context, token string, lease time.Duration, replace *Cached) (entry *Cached, version string, busy time.Duration, err error) {
	args := cacheArgs{Token: token, Lease: ToMillis(lease)}
	if replace != nil {
		args.Replace = strconv.FormatUint(replace.Life.Seed, 10)
	}
	begun, err := cacheBeginScript.With(k.keys.load(), args).Run(ctx, k.store.rdb)
	return decodeCached([]byte(begun.Entry)), begun.Version, begun.Busy.Duration(), err
}

// Renew extends the lease, and reports whether token still owned it.
func (k CacheKey) Renew(ctx context.Context, token string, lease time.Duration) (bool, error) {
	renewed, err := cacheRenewScript.With(k.keys.load(), cacheArgs{Token: token, Lease: ToMillis(lease)}).Run(ctx, k.store.rdb)
	return renewed.Owned, err
}

// End frees the lease, and stores the entry, if there is one, provided that the
// key still has the version that Begin gave.
func (k CacheKey) End(ctx context.Context, token, version string, entry *Cached) (stored bool, err error) {
	args := cacheArgs{Channel: k.Channel(), Token: token, Version: version, Entry: entry.encode(), TTL: entry.ttl()}
	ended, err := cacheEndScript.With(k.keys.load(), args).Run(ctx, k.store.rdb)
	return ended.Stored, err
}

// Put stores an entry, or with nil deletes it. Either wins over a load under way.
func (k CacheKey) Put(ctx context.Context, entry *Cached) error {
	if err := k.store.CheckFormat(ctx); err != nil {
		return err
	}
	_, err := cachePutScript.With(k.keys.load(), cacheArgs{Channel: k.Channel(), TTL: entry.ttl(), Entry: entry.encode()}).Run(ctx, k.store.rdb)
	return err
}
