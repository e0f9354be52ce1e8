package values

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"strconv"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

//go:embed *.lua
var sources embed.FS

var (
	files            = script.Files{sources, lease.Lua}
	cacheBeginScript = script.New(files, "cache_begin")
	cacheRenewScript = script.New(files, "cache_renew")
	cacheEndScript   = script.New(files, "cache_end")
	cachePutScript   = script.New(files, "cache_put")
)

// Cached is an entry of a look-aside cache. It is stored as a header line,
// "seed took ttl absent", and then its bytes.
type Cached struct {
	Data   []byte
	Absent bool
	Life   Life // its Seed tells this entry from others of the same key
}

func (c *Cached) encode() []byte {
	if c == nil {
		return nil
	}
	return append(fmt.Appendf(nil, "%d %d %d %t\n", c.Life.Seed, state.ToMillis(c.Life.Took), state.ToMillis(c.Life.TTL), c.Absent), c.Data...)
}

func (c *Cached) ttl() int64 {
	if c == nil {
		return 0
	}
	return int64(state.ToMillis(c.Life.TTL))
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
	return &Cached{Data: data, Absent: string(f[3]) == "true", Life: Life{Left: store.Never, TTL: state.Millis(ttl).Duration(), Took: state.Millis(took).Duration(), Seed: seed}}
}

// A CacheKey is one key of a look-aside cache.
type CacheKey struct {
	store *store.Store
	keys  store.Keys
}

// NewCacheKey returns the handle on a key of the named cache.
func NewCacheKey(s *store.Store, cache, key string) CacheKey {
	return CacheKey{s, s.Cached(cache, key)}
}

func (k CacheKey) run(ctx context.Context, s script.Script, args ...any) (script.Reply, error) {
	return s.Run(ctx, k.store.Redis(), []string{k.keys.Named("value"), k.keys.Named("lock"), k.keys.Named("version")}, args...)
}

// Channel is where the end of a load, and a put, are announced.
func (k CacheKey) Channel() string { return k.keys.Done() }

// Read returns the entry in one round trip, or nil if there is none.
func (k CacheKey) Read(ctx context.Context) (*Cached, error) {
	if err := k.store.CheckFormat(ctx); err != nil {
		return nil, err
	}
	pipe, key := k.store.Redis().Pipeline(), k.keys.Named("value")
	stored, left := pipe.Get(ctx, key), pipe.PTTL(ctx, key)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, store.UnlessNil(err)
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
	var seed string
	if replace != nil {
		seed = strconv.FormatUint(replace.Life.Seed, 10)
	}
	reply, err := k.run(ctx, cacheBeginScript, token, int64(state.ToMillis(lease)), seed)
	return decodeCached([]byte(reply.Text())), reply.Text(), state.Millis(reply.Int()).Duration(), err
}

// Renew extends the lease, and reports whether token still owned it.
func (k CacheKey) Renew(ctx context.Context, token string, lease time.Duration) (bool, error) {
	reply, err := k.run(ctx, cacheRenewScript, token, int64(state.ToMillis(lease)))
	return reply.Bool(), err
}

// End frees the lease, and stores the entry, if there is one, provided that the
// key still has the version that Begin gave.
func (k CacheKey) End(ctx context.Context, token, version string, entry *Cached) (stored bool, err error) {
	reply, err := k.run(ctx, cacheEndScript, k.Channel(), token, version, entry.ttl(), entry.encode())
	return reply.Bool(), err
}

// Put stores an entry, or with nil deletes it. Either wins over a load under way.
func (k CacheKey) Put(ctx context.Context, entry *Cached) error {
	if err := k.store.CheckFormat(ctx); err != nil {
		return err
	}
	_, err := k.run(ctx, cachePutScript, k.Channel(), entry.ttl(), entry.encode())
	return err
}
