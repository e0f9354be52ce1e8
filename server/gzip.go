package server

import (
	"bytes"
	"compress/gzip"
	"context"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/maypok86/otter/v2"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/recent"
)

const (
	// leastCompressed is about what fits one packet anyway.
	leastCompressed = 1 << 10
	gzippedBytes    = 32 << 20
)

// acceptsGzip reads Accept-Encoding, in which a quality of 0 is a refusal.
func acceptsGzip(r *http.Request) (accepts bool) {
	for _, line := range r.Header["Accept-Encoding"] {
		for item := range strings.SplitSeq(strings.ToLower(line), ",") {
			coding, parameter, _ := strings.Cut(strings.ReplaceAll(item, " ", ""), ";")
			quality, err := strconv.ParseFloat(strings.TrimPrefix(parameter, "q="), 64)
			if isWelcome := err != nil || quality > 0; coding == "gzip" {
				return isWelcome
			} else if coding == "*" {
				accepts = isWelcome
			}
		}
	}
	return accepts
}

// gzipWriters are kept, since each is most of a megabyte.
var gzipWriters = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

// withGzip hands write a compressor of w. The errors are w's, whose owner has them too.
func withGzip(w io.Writer, write func(io.Writer)) {
	compressor := gzipWriters.Get().(*gzip.Writer)
	defer gzipWriters.Put(compressor)
	compressor.Reset(w)
	write(compressor)
	_ = compressor.Close()
}

// A gzipCache compresses each version once.
type gzipCache struct {
	kept    *otter.Cache[client.Ref, gzipped]
	working flight.Group[gzipKey, []byte]
}

type gzipped struct {
	version int64
	data    []byte // nil if to compress it gains too little
}

type gzipKey struct {
	client.Ref
	version int64
}

func newGzipCache() *gzipCache {
	const bytesPerEntry = 256
	size := func(ref client.Ref, g gzipped) int { return len(ref.Key) + len(g.data) + bytesPerEntry }
	return &gzipCache{kept: recent.NewCache(gzippedBytes, size)}
}

// of returns the value's compressed bytes, or nil if it is better sent as it is.
func (c *gzipCache) of(ctx context.Context, ref client.Ref, value client.Value) []byte {
	if kept, _ := c.kept.GetIfPresent(ref); kept.version == value.Version {
		return kept.data
	}
	data, _ := c.working.Do(ctx, gzipKey{ref, value.Version}, func(context.Context) (data []byte, _ error) {
		var compressed bytes.Buffer
		withGzip(&compressed, func(w io.Writer) { _, _ = w.Write(value.Data) })
		if compressed.Len() < len(value.Data)*9/10 {
			data = bytes.Clone(compressed.Bytes())
		}
		c.kept.Set(ref, gzipped{value.Version, data})
		return data, nil
	})
	return data
}
