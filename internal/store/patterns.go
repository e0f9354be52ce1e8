package store

import (
	"context"
	"encoding/json"
	"slices"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/template"
)

// patternsLife bounds the load that keys which fit no pattern put on Redis.
const patternsLife = 50 * time.Millisecond

// Patterns are the key patterns of all of an aggregate's replicas. They differ
// during a deploy, when none may refuse a key that another would build.
type Patterns struct {
	store     *Store
	aggregate string
	copied    atomic.Pointer[patternsCopy]
	loading   flight.Group[struct{}, *patternsCopy]
}

type patternsCopy struct {
	at       time.Time
	patterns []template.Pattern
}

// Patterns returns those of an aggregate. It does not ask Redis yet.
func (s *Store) Patterns(aggregate string) *Patterns {
	return &Patterns{store: s, aggregate: aggregate}
}

// Accept reports whether the key fits the pattern of a replica that is alive, or just was.
func (p *Patterns) Accept(ctx context.Context, key string) (accepted bool, err error) {
	copied := p.copied.Load()
	if copied == nil || time.Since(copied.at) > patternsLife {
		if copied, err = p.loading.Do(ctx, struct{}{}, p.load); err != nil {
			return false, err
		}
	}
	return slices.ContainsFunc(copied.patterns, func(pattern template.Pattern) bool { return pattern.Check(key) == nil }), nil
}

func (p *Patterns) load(ctx context.Context) (*patternsCopy, error) {
	s, fresh := p.store, &patternsCopy{at: time.Now()}
	wirings, err := s.rdb.HGetAll(ctx, s.keys(p.aggregate).wirings()).Result()
	if err != nil {
		return nil, err
	}
	// A worker of the first release tells its pattern only to the catalogue.
	if _, isMixedWithIt := wirings[untold.ID]; isMixedWithIt {
		if wirings[untold.ID], err = s.rdb.HGet(ctx, s.fleet().catalog(), p.aggregate).Result(); unlessNil(err) != nil {
			return nil, err
		}
	}
	for _, text := range wirings {
		var told struct {
			KeyPattern string `json:"key_pattern"`
		}
		if json.Unmarshal([]byte(text), &told) != nil {
			continue
		}
		if pattern, err := template.ParsePattern(told.KeyPattern); err == nil {
			fresh.patterns = append(fresh.patterns, pattern)
		}
	}
	p.copied.Store(fresh)
	return fresh, nil
}
