package store

import (
	"strings"

	"github.com/settle/settle/internal/base/keyspace"
)

// Group is the consumer group in which workers read events.
const Group = "settle"

// Separator joins keys in one string: UTF-8 never holds this byte.
const Separator = "\xff"

// Keys is the prefix of Redis keys that share a hash tag. Its methods name them.
type Keys string

// Keys returns those of an aggregate.
func (s *Store) Keys(aggregate string) Keys { return Keys(s.namespace + ":{" + aggregate + "}:") }

// Fleet returns those that belong to no one aggregate.
func (s *Store) Fleet() Keys { return Keys(s.namespace + ":" + keyspace.Tag("fleet") + ":") }

// Cached returns those of one key of a look-aside cache.
func (s *Store) Cached(cache, key string) Keys {
	return Keys(s.namespace + ":" + keyspace.Tag("cache", cache, key) + ":")
}

// Beside returns keys that a Cluster keeps with one of the app's own.
func (s *Store) Beside(key string) Keys {
	_, rest, _ := strings.Cut(key, "{")
	if tag, _, isClosed := strings.Cut(rest, "}"); isClosed && tag != "" {
		key = tag
	}
	return Keys(s.namespace + ":@route:{" + key + "}:")
}

// Named returns the key of that name.
func (k Keys) Named(name string) string { return string(k) + name }

// Absent never exists. A script that names it is refused whole by a Cluster whose slot
// is migrating, rather than failed half way.
func (k Keys) Absent() string { return k.Named("absent") }

// State is the hash of an aggregate's records, and of the fields below.
func (k Keys) State() string { return k.Named("state") }

// The fields of [Keys.State] that every read needs. No key begins with their first byte.
const (
	FormatField = Separator + "format"
	CursorField = Separator + "cursor" // the events up to this ID are marked
	VoidField   = Separator + "void"   // a position: values that do not cover it are stale
)

// TagsField is where [Keys.State] has a key's tags, with Separator between.
func TagsField(key string) string { return Separator + "tags:" + key }

// Walks has the oldest event and the name of each walk, in order.
func (k Keys) Walks() string { return k.Named("walks:by_age") }

// Value holds a key's result.
func (k Keys) Value(key string) string { return string(k) + "value:" + key }

// Events is the stream of invalidations.
func (k Keys) Events() string { return k.Named("events") }

// Rebuilt is the stream, and the channel, of notifications.
func (k Keys) Rebuilt() string { return k.Named("rebuilt") }

// Rejected is the stream of events that can never be valid.
func (k Keys) Rejected() string { return k.Named("rejected") }

// Dependents is the stream of what is on its way to an aggregate's dependents.
func (k Keys) Dependents() string { return k.Named("dependents") }

// Held says why dependents have refused that.
func (k Keys) Held() string { return k.Named("held") }

// HeldFor is what waits for one of them.
func (k Keys) HeldFor(aggregate string) string { return k.Named("held:" + aggregate) }

// Done is the channel on which readers and watchers hear that rebuilds have ended.
func (k Keys) Done() string { return k.Named("done") }

// Format is the fleet's storage format.
func (k Keys) Format() string { return k.Named("format") }
