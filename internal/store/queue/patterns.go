package queue

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/store"
)

// patternsLife bounds the load that keys which fit no pattern put on Redis.
const patternsLife = 50 * time.Millisecond

// Patterns are the key patterns of all of an aggregate's replicas. They differ
// during a deploy, when none may refuse a key that another would build.
type Patterns struct {
	queue   *Queue
	copied  atomic.Pointer[patternsCopy]
	loading flight.Group[struct{}, *patternsCopy]
}

type patternsCopy struct {
	at       time.Time
	patterns []template.Pattern
}

// Patterns returns those of an aggregate. It does not ask Redis yet.
func (q *Queue) Patterns() *Patterns { return &Patterns{queue: q} }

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
	q, fresh := p.queue, &patternsCopy{at: time.Now()}
	stored, err := q.store.Redis().HGet(ctx, q.keys.State(), definitionsField).Result()
	if store.UnlessNil(err) != nil {
		return nil, err
	}
	for _, def := range parseDefinitions(stored) {
		if pattern, err := template.ParsePattern(def.KeyPattern); err == nil {
			fresh.patterns = append(fresh.patterns, pattern)
		}
	}
	p.copied.Store(fresh)
	return fresh, nil
}
