package store

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/script"
)

var statsScript = newScript[script.None, Stats]("stats")

// Stats are an aggregate's fleet-wide counts.
type Stats struct {
	Paused     bool   `lua:"paused"`
	Backlog    int64  `lua:"backlog"`   // events not yet marked
	Walks      int64  `lua:"walks"`     // prefixes being walked
	Outgoing   int64  `lua:"outgoing"`  // batches of on_change invalidations not yet forwarded
	Keys       int64  `lua:"keys"`      // stored or running
	Pending    int64  `lua:"pending"`   // stale, running ones included
	Runnable   int64  `lua:"runnable"`  // due, and waiting only for a worker's slot
	Running    int64  `lua:"running"`   // leases
	Failing    int64  `lua:"failing"`   // in retry, or parked
	Requested  int64  `lua:"requested"` // with readers waiting
	Rejected   int64  `lua:"rejected"`  // entries of the rejected stream
	OldestWait Millis `lua:"oldest_wait"`
	LastError  string `lua:"last_error"`
	Events     int64  `lua:"events"`   // marked, since Redis first saw the aggregate
	Rebuilds   int64  `lua:"rebuilds"` // committed, likewise

	// The keys that are due, by lane, and how many tenants have some.
	DueAwaited int64 `lua:"due_awaited"`
	DueEvents  int64 `lua:"due_events"`
	DueRetries int64 `lua:"due_retries"`
	DueBulk    int64 `lua:"due_bulk"`
	DueTenants int64 `lua:"due_tenants"`

	BreakerError  string `lua:"breaker_error"` // why the breaker is open, if it is
	NoRoom        bool   `lua:"no_room"`       // rebuilds wait for room in Redis
	LaggingGroup  string `lua:"lagging_group"` // keeps the rebuilt stream past half of MostNotifications
	Notifications int64  `lua:"notifications"` // in the stream, if one does
	HeldFor       string `lua:"held_for"`      // an aggregate whose stream refuses what this one has for it
	HeldBecause   string `lua:"held_because"`

	UnretriedJSON string `lua:"unretried"`
	JoinedAudits  string `lua:"audits"`

	Unmarked  string `lua:"unmarked"` // for Settled
	OwedSince Stamp  `lua:"owed_since"`
}

// Stats counts an aggregate's work, in time that does not grow with it.
func (s *Store) Stats(ctx context.Context, aggregate string) (Stats, error) {
	return statsScript.With(s.keys(aggregate).script(), script.None{}).Run(ctx, s.rdb)
}

// An Unretried is a failed rebuild that no event asked for, so that none follows it.
type Unretried struct {
	Key   string `json:"key"`
	Error string `json:"error"`
	At    Stamp  `json:"at"`
}

// Unretried returns the last few that Stats has read, the latest first.
func (s Stats) Unretried() (failures []Unretried, err error) {
	if s.UnretriedJSON != "" {
		err = json.Unmarshal([]byte(s.UnretriedJSON), &failures)
	}
	return failures, err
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
