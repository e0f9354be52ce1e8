package worker

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/template"
)

// A Policy is one setting of an aggregate. Give every worker the same ones.
type Policy func(*settings)

// Debounce is the quiet time before a rebuild: 300ms by default. It may be 0.
func Debounce(d time.Duration) Policy { return func(s *settings) { s.def.Debounce = s.millis(d) } }

// MaxWait is the longest wait under constant events: ten times the debounce by default.
func MaxWait(d time.Duration) Policy {
	return func(s *settings) { s.def.MaxWait, s.hasMaxWait = s.millis(d), true }
}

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

// Refresh also rebuilds stored keys this often, for values that depend on the
// time. It does not extend their life.
func Refresh(d time.Duration) Policy { return func(s *settings) { s.def.Refresh = s.millis(d) } }

// Lazy rebuilds on an event only keys that have a value, and lets only readers
// and watchers extend a value's life.
func Lazy() Policy { return func(s *settings) { s.def.Lazy = true } }

// Concurrency caps the aggregate's running rebuilds across the fleet, to protect
// its source. By default, or if n is 0, there is no cap.
func Concurrency(n int) Policy { return func(s *settings) { s.def.Concurrency = n } }

// MaxRequested caps the keys that readers may have waiting at once: 10,000 by default.
func MaxRequested(n int) Policy { return func(s *settings) { s.def.MaxRequested = n } }

// MaxSize is the most bytes that a value may have: 8 MiB by default.
func MaxSize(bytes int) Policy { return func(s *settings) { s.maxSize = bytes } }

// Warm builds these keys at the start, if they have no value.
func Warm(keys ...string) Policy { return func(s *settings) { s.warm = append(s.warm, keys...) } }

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

// OnChange invalidates the targets whenever a key's value changes. Their
// templates are filled from {key} and the groups of [KeyPattern].
func OnChange(targets ...event.Target) Policy {
	return func(s *settings) { s.onChange = append(s.onChange, targets...) }
}

// settings is what an aggregate's policies add up to.
type settings struct {
	def        store.Definition
	hasMaxWait bool
	maxSize    int
	warm       []string
	onChange   []event.Target
	pattern    template.Pattern
	dependents []template.Target
	faults     []error
}

func (s *settings) refuse(format string, args ...any) {
	s.faults = append(s.faults, fmt.Errorf(format, args...))
}

// maxDuration keeps times within the 14 digits that Lua's JSON holds.
const maxDuration = 100 * 365 * 24 * time.Hour

func (s *settings) millis(d time.Duration) store.Millis {
	if d < 0 {
		s.refuse("the duration %v is negative", d)
	} else if 0 < d && d < time.Millisecond {
		s.refuse("the duration %v is under a millisecond; is its unit missing?", d)
	}
	return store.ToMillis(min(d, maxDuration))
}

func newSettings(policies []Policy) (*settings, error) {
	s := new(settings)
	defaults := []Policy{Debounce(300 * time.Millisecond), Timeout(30 * time.Second), TTL(24 * time.Hour), MaxRequested(10_000), MaxSize(8 << 20)}
	for _, apply := range append(defaults, policies...) {
		apply(s)
	}
	if !s.hasMaxWait {
		s.def.MaxWait = 10 * s.def.Debounce
	}
	// Only a rebuild puts a stored key on the refresh schedule, so turning that on
	// is a new revision. The prefix keeps any revision apart from Redis's "mixed".
	s.def.Revision = fmt.Sprintf("refresh=%t:%s", s.def.Refresh > 0, s.def.Revision)

	if s.def.Timeout == 0 || s.maxSize <= 0 {
		s.refuse("Timeout and MaxSize must be above 0")
	}
	if s.def.Concurrency < 0 || s.def.MaxRequested < 0 {
		s.refuse("Concurrency and MaxRequested may not be negative")
	}
	if s.def.Public && s.def.KeyPattern == "" {
		s.refuse("Public needs KeyPattern or NoKey, or anyone could have any key built")
	}
	s.parseKeys()
	return s, errors.Join(s.faults...)
}

func (s *settings) parseKeys() {
	var err error
	if s.pattern, err = template.ParsePattern(s.def.KeyPattern); err != nil {
		s.refuse("KeyPattern: %w", err)
		return
	}
	for _, key := range s.warm {
		if err := errors.Join(event.CheckKey(key), s.pattern.Check(key)); err != nil {
			s.refuse("Warm: %w", err)
		}
	}
	for _, raw := range s.onChange {
		target, err := template.ParseTarget(raw)
		if err != nil {
			s.refuse("OnChange: %w", err)
		}
		for _, name := range target.Names() {
			if !slices.Contains(s.pattern.Names(), name) {
				s.refuse("OnChange: nothing fills {%s}; use {key} or a named group of KeyPattern", name)
			}
		}
		s.dependents = append(s.dependents, target)
	}
}
