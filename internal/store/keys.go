package store

import "github.com/settle/settle/internal/keyspace"

// group is the consumer group in which workers read events.
const group = "settle"

// separator joins keys in one string: UTF-8 never holds this byte.
const separator = "\xff"

// keys is the prefix of keys that share a hash tag. The names that only scripts
// use are at the top of include/aggregate.lua.
type keys string

func (s *Store) keys(aggregate string) keys { return keys(s.namespace + ":{" + aggregate + "}:") }

func (k keys) script() []string        { return []string{string(k) + "meta", k.absent()} }
func (k keys) absent() string          { return string(k) + "absent" }
func (k keys) events() string          { return string(k) + "events" }
func (k keys) value(key string) string { return string(k) + "value:" + key }
func (k keys) index() string           { return string(k) + "keys" }
func (k keys) owed() string            { return string(k) + "owed" }
func (k keys) due() string             { return string(k) + "due" }
func (k keys) failing() string         { return string(k) + "failing" }
func (k keys) rebuilt() string         { return string(k) + "rebuilt" }
func (k keys) rejected() string        { return string(k) + "rejected" }
func (k keys) outgoing() string        { return string(k) + "outgoing" }
func (k keys) walks() []string         { return []string{string(k) + "walks", string(k) + "walks:turn"} }
func (k keys) wake() string            { return string(k) + "wake" }
func (k keys) done() string            { return string(k) + "done" }

// fleet holds what belongs to no one aggregate.
func (s *Store) fleet() keys { return keys(s.namespace + ":" + keyspace.Tag("fleet") + ":") }

func (k keys) catalog() string { return string(k) + "catalog" }
func (k keys) format() string  { return string(k) + "format" }

func (k keys) roll(name string) []string {
	return []string{string(k) + name + ":heard", string(k) + name}
}

// cached holds one key of a look-aside cache.
func (s *Store) cached(cache, key string) keys {
	return keys(s.namespace + ":" + keyspace.Tag("cache", cache, key) + ":")
}

func (k keys) load() []string {
	return []string{string(k) + "value", string(k) + "lock", string(k) + "version"}
}
