package queue

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// readBlock is short because cancelling a context does not end a blocked read.
const readBlock = 500 * time.Millisecond

// A Reader makes blocking reads on connections of its own, so that neither a
// lease's renewal nor the app's commands ever queue behind one.
type Reader struct {
	rdb      redis.UniversalClient
	borrowed bool
	consumer string
}

// NewReader returns a Reader for that many reads at once. Close it after use.
func NewReader(s *store.Store, consumer string, reads int) *Reader {
	const timeout = readBlock + 3*time.Second
	r := &Reader{consumer: consumer}
	switch rdb := s.Redis().(type) {
	case store.Cluster:
		opts := *rdb.Options()
		opts.PoolSize, opts.MinIdleConns, opts.MaxIdleConns, opts.MaxActiveConns = reads+1, 0, 0, 0
		opts.Protocol, opts.ReadTimeout = 2, timeout
		opts.MaxRetries, opts.MaxRedirects = -1, -1 // as below
		r.rdb = redis.NewClusterClient(&opts)
	case interface{ Options() *redis.Options }:
		opts := *rdb.Options()
		opts.PoolSize, opts.MinIdleConns, opts.MaxIdleConns, opts.MaxActiveConns = reads+1, 0, 0, 0
		opts.Protocol, opts.ReadTimeout, opts.PushNotificationProcessor = 2, timeout, nil
		opts.MaxRetries = -1 // a lost reply must show, so that the worker catches up
		r.rdb = redis.NewClient(&opts)
	default:
		r.rdb, r.borrowed = s.Redis(), true
	}
	return r
}

// Close closes the Reader's connections.
func (r *Reader) Close() {
	if !r.borrowed {
		_ = r.rdb.Close()
	}
}

// Read waits briefly for new events, and returns up to count of each queue's.
func (r *Reader) Read(ctx context.Context, queues []*Queue, count int) (map[*Queue][]delivery.Entry, error) {
	args := []any{"xreadgroup", "group", store.Group, r.consumer, "count", count, "block", readBlock.Milliseconds(), "noack", "streams"}
	for _, q := range queues {
		args = append(args, q.keys.Events())
	}
	for range queues {
		args = append(args, ">")
	}
	// The typed call would build a map for each entry, and lose repeated fields.
	answer, err := r.rdb.Do(ctx, args...).Result()
	if err != nil {
		if shards, ok := r.rdb.(store.Cluster); ok && store.UnlessNil(err) != nil {
			shards.ReloadState(ctx)
		}
		return nil, store.UnlessNil(err)
	}

	streams, _ := answer.(map[any]any) // RESP3; RESP2 has a list of pairs
	if pairs, ok := answer.([]any); ok {
		streams = make(map[any]any, len(pairs))
		for _, pair := range pairs {
			if pair, _ := pair.([]any); len(pair) == 2 {
				streams[pair[0]] = pair[1]
			}
		}
	}
	read := make(map[*Queue][]delivery.Entry, len(streams))
	for _, q := range queues {
		if list, ok := streams[q.keys.Events()].([]any); ok {
			read[q] = delivery.ParseEntries(list)
		}
	}
	return read, nil
}
