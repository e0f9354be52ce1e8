// Package store is one namespace of one Redis: the names of its keys, its format and its errors.
// The packages below it keep things there. README.md has the layout.
//
// go-redis resends a command after a network error, so every script is safe to run twice.
package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/keyspace"
)

const (
	// MaxBatch is the most keys that one call takes.
	MaxBatch = 1000
	// MaxErrorLen bounds an error's text in Redis.
	MaxErrorLen = 512
	// Never is the delay of something that is not scheduled.
	Never = time.Duration(-1)
)

// A Store is one namespace of one Redis.
type Store struct {
	rdb       redis.UniversalClient
	namespace string
	format    formatCheck
	proofs    sync.Map // of *Proof, by aggregate
	rooms     sync.Map // of *roomReading, by server
}

// New returns the Store of a namespace, or of the default one if that is empty.
func New(rdb redis.UniversalClient, namespace string) *Store {
	return &Store{rdb: rdb, namespace: cmp.Or(namespace, keyspace.Default)}
}

// Namespace returns the prefix of the Store's keys.
func (s *Store) Namespace() string { return s.namespace }

// Redis returns the client that the Store was given.
func (s *Store) Redis() redis.UniversalClient { return s.rdb }

// A Cluster is what sets a Cluster client apart, also when it is wrapped.
type Cluster interface {
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

// Sharded reports whether one command can name only one aggregate, as on a Cluster.
func (s *Store) Sharded() bool {
	_, isSharded := s.rdb.(Cluster)
	return isSharded
}

// JSON is for types that always have a JSON form.
func JSON[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// Streams lists the aggregates that have an events stream. It scans all of
// Redis, so it is for an operator's check, never for status.
func (s *Store) Streams(ctx context.Context) ([]string, error) {
	var (
		mu    sync.Mutex
		names []string
	)
	before, after, _ := strings.Cut(s.Keys(Separator).Events(), Separator)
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
	if shards, ok := s.rdb.(Cluster); ok {
		err = shards.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node) })
	} else {
		err = scan(ctx, s.rdb)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
