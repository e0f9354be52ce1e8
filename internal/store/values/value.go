// Package values reads what rebuilds have stored and announced. It also keeps the look-aside cache.
package values

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// A value is one string: a header line, then its bytes. The header has, with spaces between,
//
//	covers expires fence version built digest took ttl absent content-type
//
// A hash would take several times the memory once the bytes pass 64.
const (
	// MaxContentTypeLen bounds a content type, and so the header.
	MaxContentTypeLen = 255
	// MaxHeaderLen bounds the header.
	MaxHeaderLen = 200 + MaxContentTypeLen
	digestLen    = 15
)

// A Value is a key's stored result.
type Value struct {
	Data        []byte
	ContentType string
	Absent      bool
	Version     int64
	BuiltAt     time.Time
	Freshness
	Life   Life
	Header state.Value // as in the key's record, but without what only that has
}

// HasBytesOf reports whether v is the same version as other, and so has the same bytes.
func (v *Value) HasBytesOf(other *Value) bool {
	return v.Version == other.Version && v.Header.Digest == other.Header.Digest
}

// Digest tells one result from another.
func Digest(isAbsent bool, contentType string, data []byte) string {
	hash := sha256.New()
	_, _ = hash.Write(appendKind(nil, isAbsent, contentType))
	_, _ = hash.Write(data)
	return string(hash.Sum(nil)[:digestLen])
}

func appendKind(text []byte, isAbsent bool, contentType string) []byte {
	absent := "0 "
	if isAbsent {
		absent = "1 "
	}
	return append(append(append(text, absent...), contentType...), '\n')
}

// Encode returns a value as it is stored. took is how long its rebuild did.
func Encode(header *state.Value, took time.Duration, contentType string, data []byte) []byte {
	text := append(make([]byte, 0, 160+len(contentType)+len(data)), header.Covers.String()...)
	number := func(n int64) { text = strconv.AppendInt(append(text, ' '), n, 10) }
	number(int64(header.Expires))
	number(int64(header.Fence))
	number(int64(header.Version))
	number(int64(header.Built))
	text = base64.RawURLEncoding.AppendEncode(append(text, ' '), []byte(header.Digest))
	number(int64(state.ToMillis(took)))
	number(int64(header.TTL))
	return append(appendKind(append(text, ' '), header.Absent, contentType), data...)
}

// Decode reads the answer to a GET of a value, or to a GETRANGE of its header. It returns nil if there is none.
func Decode(answer *redis.StringCmd) (*Value, error) {
	stored, err := answer.Bytes()
	if err != nil || len(stored) == 0 {
		return nil, store.UnlessNil(err)
	}
	line, data, _ := bytes.Cut(stored, []byte{'\n'})
	f := strings.SplitN(string(line), " ", 10)
	if len(f) != 10 || f[5] == "" {
		return nil, fmt.Errorf("a stored value begins %.40q, %w", stored, store.ErrForeign)
	}
	number := func(i int) int64 {
		n, _ := strconv.ParseInt(f[i], 10, 64)
		return n
	}
	digest, _ := base64.RawURLEncoding.DecodeString(f[5])
	h := state.Value{
		Covers: state.ParsePosition(f[0]), Expires: state.Time(number(1)), Fence: state.Fence(number(2)), Version: state.Fence(number(3)),
		Built: state.Time(number(4)), Digest: string(digest), TTL: state.Millis(number(7)), Absent: f[8] == "1",
	}
	return &Value{
		Data: data, ContentType: f[9], Absent: h.Absent, Version: int64(h.Version), BuiltAt: h.Built.UTC(), Header: h,
		Life: Life{Left: store.Never, TTL: h.TTL.Duration(), Took: state.Millis(number(6)).Duration(), Seed: uint64(h.Expires) + uint64(f[5][0])},
	}, nil
}
