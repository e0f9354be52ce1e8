package store

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// A value is one string: a header line, then its bytes. The header has, with
// spaces between,
//
//	covers expires fence version built   written by commit.lua
//	digest took ttl absent content-type  written here
//
// A hash would take several times the memory once the bytes pass 64.
const (
	// MaxContentTypeLen bounds a content type, and so the header.
	MaxContentTypeLen = 255
	maxHeaderLen      = 200 + MaxContentTypeLen
	digestLen         = 15
)

// A Value is a key's stored result.
type Value struct {
	Data        []byte
	ContentType string
	Absent      bool
	Version     int64
	BuiltAt     time.Time
	Stale       bool
	Expires     Stamp
	Life        Life
	fence       string
}

// encodeValue returns the digest, and the value from the digest on.
func encodeValue(b Built) (digest string, rest []byte) {
	const room = 64 // for the digest, took and ttl
	absent := "0 "
	if b.Absent {
		absent = "1 "
	}
	rest = make([]byte, room, room+len(absent)+len(b.ContentType)+1+len(b.Data))
	rest = append(append(append(append(rest, absent...), b.ContentType...), '\n'), b.Data...)
	sum := sha256.Sum256(rest[room:])
	digest = base64.RawURLEncoding.EncodeToString(sum[:digestLen])
	start := digest + " " + strconv.FormatInt(int64(ToMillis(b.Took)), 10) + " " + strconv.FormatInt(int64(ToMillis(b.TTL)), 10) + " "
	rest = rest[room-len(start):]
	copy(rest, start)
	return digest, rest
}

func decodeValue(stored []byte) (*Value, error) {
	header, data, _ := bytes.Cut(stored, []byte{'\n'})
	f := strings.SplitN(string(header), " ", 10)
	if len(f) != 10 {
		return nil, fmt.Errorf("a stored value begins %.40q, which Settle did not write; purge the key", stored)
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(f[i], 10, 64)
		return n
	}
	return &Value{
		Data: data, ContentType: f[9], Absent: f[8] == "1", Version: number(3), BuiltAt: Stamp(number(4)).Time(),
		Expires: Stamp(number(1)), fence: f[2],
		Life: Life{Left: Never, TTL: Millis(number(7)).Duration(), Took: Millis(number(6)).Duration(), Seed: uint64(number(1)) + uint64(f[5][0])},
	}, nil
}

// Life is what decides when a value that is being read is built again.
type Life struct {
	Left time.Duration // Never if it does not expire
	TTL  time.Duration
	Took time.Duration // its last build
	Seed uint64        // differs between values
}

// Margin is how long before the end any read asks for a new life. It varies from
// value to value, so that those stored together are not rebuilt together.
func (l Life) Margin() time.Duration {
	margin := max(l.TTL/10, min(l.TTL/3, time.Second)) + l.Took
	return min(margin+margin/64*time.Duration(l.Seed*0x9E3779B97F4A7C15>>59), l.TTL/2)
}

// Ending draws whether this read should ask for a new life. Before the margin, the
// chance falls off with the build time, so that hot, slow values start soonest.
func (l Life) Ending() bool {
	return l.Left != Never && l.Left <= l.TTL/2 && l.Left <= l.Margin()+time.Duration(float64(l.Took)*rand.ExpFloat64())
}

// Read returns a key's value in one round trip, or nil if it has none.
func (s *Store) Read(ctx context.Context, aggregate, key string) (*Value, error) {
	k, pipe := s.keys(aggregate), s.rdb.Pipeline()
	// In this order, a commit between the two cannot make an old value pass as fresh.
	owed := pipe.ZScore(ctx, k.owed(), key)
	stored := pipe.Get(ctx, k.value(key))
	left := pipe.PTTL(ctx, k.value(key))
	_, _ = pipe.Exec(ctx)
	value, err := valueOf(stored, left)
	if value != nil {
		value.Stale = owed.Err() == nil
	}
	return value, errors.Join(err, unlessNil(owed.Err()))
}

// Peek returns keys' values without their data or their stale mark.
func (s *Store) Peek(ctx context.Context, aggregate string, keys []string) ([]*Value, error) {
	k, pipe := s.keys(aggregate), s.rdb.Pipeline()
	headers, left := make([]*redis.StringCmd, len(keys)), make([]*redis.DurationCmd, len(keys))
	for i, key := range keys {
		headers[i], left[i] = pipe.GetRange(ctx, k.value(key), 0, maxHeaderLen), pipe.PTTL(ctx, k.value(key))
	}
	_, err := pipe.Exec(ctx)
	values := make([]*Value, len(keys))
	for i := 0; i < len(keys) && err == nil; i++ {
		if values[i], err = valueOf(headers[i], left[i]); values[i] != nil {
			values[i].Data = nil
		}
	}
	return values, err
}

func valueOf(stored *redis.StringCmd, left *redis.DurationCmd) (*Value, error) {
	data, err := stored.Bytes()
	if err != nil || len(data) == 0 {
		return nil, unlessNil(err)
	}
	value, err := decodeValue(data)
	if err != nil || value.Expires == 0 {
		return value, err
	}
	// A value has no TTL while a rebuild is on the way. Only then is our clock the guide.
	if value.Life.Left = left.Val(); value.Life.Left <= 0 {
		value.Life.Left = max(time.Until(value.Expires.Time()), 0)
	}
	return value, nil
}

func unlessNil(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}
