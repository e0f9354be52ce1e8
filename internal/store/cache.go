package store

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

var (
	cacheBeginScript = script("cache_begin")
	cacheRenewScript = script("cache_renew")
	cacheEndScript   = script("cache_end")
	cachePutScript   = script("cache_put")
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

func (c *Cached) ttl() int64 {
	if c == nil {
		return 0
	}
	return int64(ToMillis(c.Life.TTL))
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

// A Slot is one key of a look-aside cache.
type Slot struct {
	rdb  redis.UniversalClient
	keys keys
}

// Slot returns the handle on a key of the named cache.
func (s *Store) Slot(cache, key string) Slot { return Slot{s.rdb, s.cached(cache, key)} }

// Channel is where the end of a load, and a put, are announced.
func (s Slot) Channel() string { return s.keys.done() }

// Read returns the entry in one round trip, or nil if there is none.
func (s Slot) Read(ctx context.Context) (*Cached, error) {
	pipe, key := s.rdb.Pipeline(), s.keys.load()[0]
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
func (s Slot) Begin(ctx context.Context, token string, lease time.Duration, replace *Cached) (entry *Cached, version string, busy time.Duration, err error) {
	var seed string
	if replace != nil {
		seed = strconv.FormatUint(replace.Life.Seed, 10)
	}
	r := replyOf(cacheBeginScript.Run(ctx, s.rdb, s.keys.load(), token, int64(ToMillis(lease)), seed))
	entry, version, busy = decodeCached([]byte(r.string())), r.string(), Millis(r.int()).Duration()
	return entry, version, busy, r.err
}

// Renew extends the lease, and reports whether token still owned it.
func (s Slot) Renew(ctx context.Context, token string, lease time.Duration) (bool, error) {
	return cacheRenewScript.Run(ctx, s.rdb, s.keys.load(), token, int64(ToMillis(lease))).Bool()
}

// End frees the lease, and stores the entry, if there is one, provided that the
// key still has the version that Begin gave.
func (s Slot) End(ctx context.Context, token, version string, entry *Cached) (stored bool, err error) {
	return cacheEndScript.Run(ctx, s.rdb, s.keys.load(), s.Channel(), entry.encode(), entry.ttl(), token, version).Bool()
}

// Put stores an entry, or with nil deletes it. Either wins over a load under way.
func (s Slot) Put(ctx context.Context, entry *Cached) error {
	return cachePutScript.Run(ctx, s.rdb, s.keys.load(), s.Channel(), entry.encode(), entry.ttl()).Err()
}
