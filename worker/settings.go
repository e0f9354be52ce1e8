package worker

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// settings is what an aggregate's policies add up to.
type settings struct {
	def        store.Definition
	hasMaxWait bool
	maxSize    int
	absentTTL  *state.Millis
	database   *sql.DB
	address    string
	identify   func(context.Context) (string, error)
	fairBy     string
	tenant     template.Template
	variant    string
	warm       []string
	warmName   string
	warmKeys   func(context.Context) iter.Seq2[string, error]
	tagTexts   []string
	tags       []template.Template
	vet        func(context.Context, string) ([]string, error)
	auditEvery time.Duration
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

func (s *settings) millis(d time.Duration) state.Millis {
	if d < 0 {
		s.refuse("the duration %v is negative", d)
	} else if 0 < d && d < time.Millisecond {
		s.refuse("the duration %v is under a millisecond; is its unit missing?", d)
	}
	return state.ToMillis(min(d, maxDuration))
}

func newSettings(policies []Policy) (*settings, error) {
	s := new(settings)
	defaults := []Policy{
		Debounce(300 * time.Millisecond), MaxLag(state.DefaultMaxLag.Duration()), Timeout(DefaultTimeout), TTL(24 * time.Hour), MaxRequested(10_000), MaxSize(DefaultMaxSize),
	}
	for _, apply := range append(defaults, policies...) {
		apply(s)
	}
	if !s.hasMaxWait {
		s.def.MaxWait = 10 * s.def.Debounce
	}
	if after := s.def.DormantAfter.Duration(); after != 0 && after < time.Second {
		s.refuse("DormantAfter must be a second or more")
	}
	if s.def.DormantAfter != 0 && s.def.SideEffects && s.onChange != nil {
		s.refuse("DormantAfter cannot go with both side effects and OnChange: a dependent would read what a dormant key has not written")
	}
	s.def.Lazy = s.def.Lazy || s.def.DormantAfter != 0
	if s.absentTTL == nil {
		short := state.ToMillis(time.Minute)
		s.absentTTL = new(min(cmp.Or(s.def.TTL, short), short))
	}
	// Only a rebuild puts a stored key on the refresh schedule, so turning that on
	// is a new revision. The prefix keeps any revision apart from Redis's "mixed".
	s.def.Revision = fmt.Sprintf("refresh=%t:%s", s.def.Refresh > 0, s.def.Revision)
	if s.def.Tags { // values that were stored without them cannot be found
		s.def.Revision += fmt.Sprintf(" tags=%q", s.tagTexts)
	}
	// A lower limit parks keys that a higher one would build.
	s.def.Wiring = store.NewWiring(s.def.KeyPattern, s.onChange, s.variant, fmt.Sprint(s.maxSize, s.def.MaxAttempts))

	if s.def.Timeout == 0 || s.def.MaxLag == 0 || s.maxSize <= 0 {
		s.refuse("MaxLag, Timeout and MaxSize must be above 0")
	}
	if s.def.Concurrency < 0 || s.def.MaxRequested < 0 || s.def.MaxAttempts < 0 {
		s.refuse("Concurrency, MaxAttempts and MaxRequested may not be negative")
	}
	if s.def.Public && s.def.KeyPattern == "" {
		s.refuse("Public needs KeyPattern or NoKey, or anyone could have any key built")
	}
	if s.auditEvery > 0 && (s.def.SideEffects || s.def.Refresh > 0) {
		s.refuse("Audit goes with neither SideEffects nor Refresh")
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
		s.checkHoles("OnChange", target.Names())
		s.dependents = append(s.dependents, target)
	}
	for _, text := range s.tagTexts {
		tag, err := template.Parse(text)
		if err = cmp.Or(err, event.CheckTag(text)); err != nil {
			s.refuse("Tags: %w", err)
		}
		s.checkHoles("Tags", tag.Names())
		s.tags = append(s.tags, tag)
	}
	if s.tenant, err = template.Parse(s.fairBy); err != nil {
		s.refuse("FairBy: %w", err)
	} else if s.fairBy != "" && len(s.tenant.Names()) == 0 {
		s.refuse("FairBy: %q is the same for every key; name a group of KeyPattern in braces", s.fairBy)
	}
	s.checkHoles("FairBy", s.tenant.Names())
}

func (s *settings) checkHoles(policy string, names []string) {
	for _, name := range names {
		if !slices.Contains(s.pattern.Names(), name) {
			s.refuse("%s: nothing fills {%s}; use {key} or a named group of KeyPattern", policy, name)
		}
	}
}

// tenantOf returns the key's fair_by value. A key of another replica's pattern may have none.
func (s *settings) tenantOf(key string) string {
	tenant, _ := s.tenant.Fill(template.FromKey(key, s.pattern.Groups(key)))
	return tenant
}
