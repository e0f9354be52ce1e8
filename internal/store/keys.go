package store

import "github.com/settle/settle/internal/base/keyspace"

// group is the consumer group in which workers read events.
const group = "settle"

// separator joins keys in one string: UTF-8 never holds this byte.
const separator = "\xff"

// keys is the prefix of keys that share a hash tag. The names that only scripts
// use are in include/keys.lua.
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
func (k keys) heardTags() []string {
	return []string{string(k) + "tags:heard", string(k) + "tags:heard:at"}
}
func (k keys) lanes() []string {
	lane := string(k) + "lane:"
	return []string{lane + "awaited", lane + "events", lane + "retries", lane + "bulk"}
}
func (k keys) tenants() string                 { return string(k) + "tenants" }
func (k keys) audits() string                  { return string(k) + "audits" }
func (k keys) auditTurn() string               { return string(k) + "audits:turn" }
func (k keys) batches() string                 { return string(k) + "batches" }
func (k keys) unretried() string               { return string(k) + "unretried" }
func (k keys) warmed() string                  { return string(k) + "warmed" }
func (k keys) spellings() string               { return string(k) + "spellings" }
func (k keys) wirings() string                 { return string(k) + "wirings" }
func (k keys) held() string                    { return string(k) + "held" }
func (k keys) heldFor(aggregate string) string { return k.held() + ":" + aggregate }
func (k keys) wake() string                    { return string(k) + "wake" }
func (k keys) done() string                    { return string(k) + "done" }

// fleet holds what belongs to no one aggregate.
func (s *Store) fleet() keys { return keys(s.namespace + ":" + keyspace.Tag("fleet") + ":") }

func (k keys) catalog() string                 { return string(k) + "catalog" }
func (k keys) routeWirings(name string) string { return k.wirings() + ":" + name }
func (k keys) tagged() string                  { return string(k) + "tagged" }
func (k keys) leads() string                   { return string(k) + "leads" }
func (k keys) rejoining() string               { return string(k) + "rejoining" }
func (k keys) barrier() string                 { return string(k) + "barrier" }
func (k keys) shapes() string                  { return string(k) + "shapes" }
func (k keys) format() string                  { return string(k) + "format" }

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
