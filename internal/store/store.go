// Package store knows every Redis key name, and makes every state change: one
// Lua script for each step, serving a whole batch. docs/architecture.md has the layout.
//
// go-redis resends a command after a network error, so every script is safe to run twice.
package store

import (
	"cmp"
	"context"
	"embed"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

// A Store is one namespace of one Redis.
type Store struct {
	rdb       redis.UniversalClient
	namespace string
	format    formatCheck
}

// New returns the Store of a namespace, or of the default one if that is empty.
func New(rdb redis.UniversalClient, namespace string) *Store {
	return &Store{rdb: rdb, namespace: cmp.Or(namespace, keyspace.Default)}
}

// Namespace returns the prefix of the Store's keys.
func (s *Store) Namespace() string { return s.namespace }

// Redis returns the client that the Store was given.
func (s *Store) Redis() redis.UniversalClient { return s.rdb }

// cluster is what sets a Cluster client apart, also when it is wrapped.
type cluster interface {
	Options() *redis.ClusterOptions
	MasterForKey(ctx context.Context, key string) (*redis.Client, error)
	ForEachMaster(ctx context.Context, fn func(context.Context, *redis.Client) error) error
	ReloadState(ctx context.Context)
}

//go:embed *.lua include/*.lua
var sources embed.FS

// newScript makes the script of the file name.lua.
func newScript[Args, Results any](name string) script.Script[Args, Results] {
	return script.New[Args, Results](script.Files{sources, lease.Lua}, name)
}

// keyList is the argument of a script that takes some keys, and no more.
type keyList struct {
	Keys []string `lua:"keys"`
}
