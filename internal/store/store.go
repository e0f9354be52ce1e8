// Package store knows every Redis key name, and makes every state change: one
// Lua script for each step, serving a whole batch. docs/architecture.md has the layout.
//
// go-redis resends a command after a network error, so every script is safe to run twice.
package store

import (
	"cmp"
	"context"
	"embed"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/keyspace"
	"github.com/settle/settle/internal/lease"
)

// A Store is one namespace of one Redis.
type Store struct {
	rdb       redis.UniversalClient
	namespace string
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

// script joins lease.lua and the named files into one script.
func script(names ...string) *redis.Script {
	var source strings.Builder
	source.WriteString(lease.Lua)
	for _, name := range names {
		text, err := sources.ReadFile(name + ".lua")
		if err != nil {
			panic(err)
		}
		source.Write(text)
	}
	return redis.NewScript(source.String())
}

// step makes a script that works on the records of one aggregate.
func step(names ...string) *redis.Script {
	return script(append([]string{"include/aggregate", "include/stream", "include/schedule", "include/records"}, names...)...)
}

// run runs a step for a caller that has no policy of its own.
func (s *Store) run(ctx context.Context, script *redis.Script, aggregate string, args ...any) *redis.Cmd {
	return script.Run(ctx, s.rdb, s.keys(aggregate).script(), append([]any{""}, args...)...)
}

// Never is the delay of something that is not scheduled.
const Never = time.Duration(-1)

// reply reads a script's answer in order. A wrong shape is reported once, by err.
type reply struct {
	values []any
	err    error
}

func replyOf(cmd *redis.Cmd) *reply {
	values, err := cmd.Slice()
	return &reply{values, err}
}

func (r *reply) more() bool { return r.err == nil && len(r.values) > 0 }

func next[T any](r *reply) (value T) {
	ok := r.more()
	if ok {
		value, ok = r.values[0].(T)
		r.values = r.values[1:]
	}
	if !ok && r.err == nil {
		r.err = fmt.Errorf("unexpected reply from Redis: wanted a %T", value)
	}
	return value
}

func (r *reply) string() string { return next[string](r) }
func (r *reply) int() int64     { return next[int64](r) }
func (r *reply) bool() bool     { return r.int() != 0 }

func (r *reply) delay() time.Duration { return microseconds(r.int()) }

func microseconds(n int64) time.Duration {
	if n < 0 {
		return Never
	}
	// A far-off time must not overflow into the past.
	return time.Duration(min(n, (24*time.Hour).Microseconds())) * time.Microsecond
}

// Millis is a duration as scripts count it.
type Millis int64

// ToMillis rounds d up, so that a short wait does not become none.
func ToMillis(d time.Duration) Millis {
	if d%time.Millisecond > 0 {
		return Millis(d.Milliseconds() + 1)
	}
	return Millis(d.Milliseconds())
}

// Duration converts m.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// A Stamp is a time on Redis's clock, in Unix milliseconds, or 0 for none.
type Stamp int64

// Time converts s. The Stamp 0 gives the zero time.
func (s Stamp) Time() time.Time {
	if s == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(s)).UTC()
}
