package worker

import (
	"context"
	"database/sql"
	"iter"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/store"
)

// The defaults of [Timeout] and [MaxSize].
const (
	DefaultTimeout = 30 * time.Second
	DefaultMaxSize = 8 << 20
)

// A Policy is one setting of an aggregate. Give every worker the same ones; they may
// differ during a deploy.
type Policy func(*settings)

// Debounce is the quiet time before a rebuild: 300ms by default. It may be 0.
func Debounce(d time.Duration) Policy { return func(s *settings) { s.def.Debounce = s.millis(d) } }

// MaxWait is the longest wait under constant events: ten times the debounce by default.
func MaxWait(d time.Duration) Policy {
	return func(s *settings) { s.def.MaxWait, s.hasMaxWait = s.millis(d), true }
}

// MaxLag is how far behind its source a value may be and still read as fresh: 5s by default. Past
// that it is stale unless its feeds have shown that nothing is missing, and reads have it rebuilt this often.
func MaxLag(d time.Duration) Policy { return func(s *settings) { s.def.MaxLag = s.millis(d) } }

// Leading rebuilds at once on the first event after a quiet spell.
func Leading() Policy { return func(s *settings) { s.def.Leading = true } }

// Cooldown is the least time from the end of a key's rebuild to the start of its
// next. It delays changes, and never drops them.
func Cooldown(d time.Duration) Policy { return func(s *settings) { s.def.Cooldown = s.millis(d) } }

// Timeout limits one rebuild: 30s by default.
func Timeout(d time.Duration) Policy { return func(s *settings) { s.def.Timeout = s.millis(d) } }

// TTL is the life of a value: 24h by default, and for ever if 0. A key that is
// being read is rebuilt shortly before the end, so that it never misses.
func TTL(d time.Duration) Policy { return func(s *settings) { s.def.TTL = s.millis(d) } }

// AbsentTTL is the life of the finding that a key has no value, and for ever if 0. So
// that reads of made-up keys cannot fill Redis, it is a minute by default, or the [TTL] if that is shorter.
func AbsentTTL(d time.Duration) Policy { return func(s *settings) { s.absentTTL = new(s.millis(d)) } }

// Refresh also rebuilds stored keys this often, for values that depend on the
// time. It does not extend their life.
func Refresh(d time.Duration) Policy { return func(s *settings) { s.def.Refresh = s.millis(d) } }

// Lazy rebuilds on an event only keys that have a value, and lets only readers
// and watchers extend a value's life.
func Lazy() Policy { return func(s *settings) { s.def.Lazy = true } }

// DormantAfter stops rebuilding a key that nobody has read or watched for that long, which is a second
// or more. A change only marks it stale, and its next read waits for the rebuild. It implies [Lazy].
func DormantAfter(d time.Duration) Policy {
	return func(s *settings) { s.def.DormantAfter = s.millis(d) }
}

// Concurrency caps the aggregate's running rebuilds across the fleet, to protect
// its source. By default, or if n is 0, there is no cap.
func Concurrency(n int) Policy { return func(s *settings) { s.def.Concurrency = n } }

// FairBy makes tenants take turns, so that one with many keys waiting delays no other. A
// key's tenant is this template, filled from {key} and the groups of [KeyPattern].
func FairBy(tenant string) Policy { return func(s *settings) { s.fairBy = tenant } }

// Database says that a rebuild uses one of db's connections. If db has a limit on them, the
// aggregates on it share them fairly, and waiting for one is no part of the [Timeout].
// A handler made by handlers.SQL says so itself.
func Database(db *sql.DB) Policy { return func(s *settings) { s.database = db } }

// MaxAttempts parks a key that has failed, or lost its worker, that many times, until
// its next invalidation. By default, or if n is 0, it is retried for as long as its [TTL].
func MaxAttempts(n int) Policy { return func(s *settings) { s.def.MaxAttempts = n } }

// MaxRequested caps the keys that readers may have waiting at once: 10,000 by default.
func MaxRequested(n int) Policy { return func(s *settings) { s.def.MaxRequested = n } }

// MaxSize is the most bytes that a value may have: 8 MiB by default.
func MaxSize(bytes int) Policy { return func(s *settings) { s.maxSize = bytes } }

// Warm builds these keys at the start, if they have no value.
func Warm(keys ...string) Policy { return func(s *settings) { s.warm = append(s.warm, keys...) } }

// WarmFrom is [Warm] for keys that are too many to list. One worker of the fleet calls
// keys, and another takes over if it fails. Change name whenever keys would give others.
func WarmFrom(name string, keys func(context.Context) iter.Seq2[string, error]) Policy {
	return func(s *settings) { s.warmName, s.warmKeys = name, keys }
}

// Tags lets a tag's invalidation reach the keys whose rebuild reports it in
// handlers.Result.Tags. Each key also has these, filled from {key} and the groups of [KeyPattern].
func Tags(templates ...string) Policy {
	return func(s *settings) { s.def.Tags, s.tagTexts = true, append(s.tagTexts, templates...) }
}

// Vet calls vet before the handler. An error that matches event.ErrInvalid refuses the
// key, as [KeyPattern] does, and any other fails the rebuild. The tags are added to the handler's.
func Vet(vet func(ctx context.Context, key string) (tags []string, err error)) Policy {
	return func(s *settings) { s.vet = vet }
}

// Audit checks one stored key this often, once for the fleet, and reports a value that
// has changed with no invalidation. See the package client/audit.
func Audit(every time.Duration) Policy {
	return func(s *settings) { s.auditEvery = s.millis(every).Duration() }
}

// SideEffects says that the handler is run for what it does, so that no audit runs it.
func SideEffects() Policy { return func(s *settings) { s.def.SideEffects = true } }

// Public lets anyone read the aggregate over HTTP. It needs [KeyPattern] or [NoKey].
func Public() Policy { return func(s *settings) { s.def.Public = true } }

// KeyPattern refuses keys that a regular expression does not match whole. Its
// named groups reach the handler, and fill the templates of [OnChange].
func KeyPattern(expr string) Policy { return func(s *settings) { s.def.KeyPattern = expr } }

// NoKey says that the aggregate has one value, whose key is empty.
func NoKey() Policy { return KeyPattern(template.OnlyEmptyKey) }

// Revision names the handler's definition; change it whenever the same inputs would
// give another result. All keys are then invalidated, once the last worker with
// another revision has left.
func Revision(revision string) Policy { return func(s *settings) { s.def.Revision = revision } }

// Variant names settings of the handler that may bear on its results, and that an
// existing [Revision] leaves out. A change has the same effect, but setting it for
// the first time has none on values that an earlier release of Settle has stored.
func Variant(variant string) Policy { return func(s *settings) { s.variant = variant } }

// Origin names what the handler takes from its environment, such as an endpoint's address. A change
// has the effect of a new [Revision]. Only a digest is stored.
func Origin(where string) Policy { return func(s *settings) { s.def.Origin = store.Digest(where) } }

// Source names the database that the handler reads. The worker calls identify every few seconds, once
// for each address. When its answer changes, as it should after a failover or a restore, all keys are invalidated.
// While an older worker has another address and another answer, this one stands by. Only digests are stored.
func Source(address string, identify func(context.Context) (string, error)) Policy {
	return func(s *settings) { s.address, s.identify = address, identify }
}

// OnChange invalidates the targets whenever a key's value changes, or may have: on
// a prefix, on all, and under [Lazy] on an event for a key that has no value. Their
// templates are filled from {key} and the groups of [KeyPattern].
func OnChange(targets ...event.Target) Policy {
	return func(s *settings) { s.onChange = append(s.onChange, targets...) }
}
