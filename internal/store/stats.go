package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
)

var statsScript = step("stats")

// Stats are an aggregate's fleet-wide counts.
type Stats struct {
	Paused     bool   `json:"paused"`
	Backlog    int64  `json:"backlog"`   // events not yet marked
	Walks      int64  `json:"walks"`     // prefixes being walked
	Outgoing   int64  `json:"outgoing"`  // batches of on_change invalidations not yet forwarded
	Keys       int64  `json:"keys"`      // stored or running
	Pending    int64  `json:"pending"`   // stale, running ones included
	Runnable   int64  `json:"runnable"`  // due, and waiting only for a worker's slot
	Running    int64  `json:"running"`   // leases
	Failing    int64  `json:"failing"`   // in retry, or parked
	Requested  int64  `json:"requested"` // with readers waiting
	Rejected   int64  `json:"rejected"`  // entries of the rejected stream
	OldestWait Millis `json:"oldest_wait"`
	LastError  string `json:"last_error"`
	Events     int64  `json:"events"`   // marked, since Redis first saw the aggregate
	Rebuilds   int64  `json:"rebuilds"` // committed, likewise

	Unmarked  string `json:"unmarked"` // for Settled
	OwedSince Stamp  `json:"owed_since"`
}

// Stats counts an aggregate's work, in time that does not grow with it.
func (s *Store) Stats(ctx context.Context, aggregate string) (stats Stats, err error) {
	text, err := s.run(ctx, statsScript, aggregate).Text()
	if err == nil {
		err = json.Unmarshal([]byte(text), &stats)
	}
	return stats, err
}

// Settled reports whether every key that the receipt's invalidation reached has
// been rebuilt since. It errs towards no: any key that is owed from before holds it up.
func (s *Store) Settled(ctx context.Context, aggregate string, r event.Receipt) (bool, error) {
	id, _, err := OpenReceipt(r, aggregate, "")
	if err != nil {
		return false, err
	}
	stats, err := s.Stats(ctx, aggregate)
	marked := stats.Walks == 0 && (stats.Unmarked == "" || id.Before(parseTick(stats.Unmarked)))
	return err == nil && marked && (stats.OwedSince == 0 || uint64(stats.OwedSince) > id.Ms), err
}

// Streams lists the aggregates that have an events stream. It scans all of
// Redis, so it is for an operator's check, never for status.
func (s *Store) Streams(ctx context.Context) ([]string, error) {
	var (
		mu    sync.Mutex
		names []string
	)
	before, after, _ := strings.Cut(s.keys(separator).events(), separator)
	glob := strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`).Replace(before) + "*" + after
	scan := func(ctx context.Context, node redis.Cmdable) error {
		found := node.ScanType(ctx, 0, glob, MaxBatch, "stream").Iterator()
		for key := range found.Vals(ctx) {
			mu.Lock()
			names = append(names, strings.TrimSuffix(strings.TrimPrefix(key, before), after))
			mu.Unlock()
		}
		return found.Err()
	}
	var err error
	if shards, ok := s.rdb.(cluster); ok {
		err = shards.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node) })
	} else {
		err = scan(ctx, s.rdb)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
