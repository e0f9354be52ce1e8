package worker

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// identifyEvery is how soon a worker notices that a database is no longer the same.
const identifyEvery = 2 * time.Second

// A source is a database of [Source], as the aggregates on it share it.
type source struct {
	address    string
	identify   func(context.Context) (string, error)
	aggregates []*aggregate

	last      atomic.Pointer[queue.Source]
	isCurrent atomic.Bool // the last try has succeeded
}

// shareSources gives the aggregates that name one address the same source, and returns those.
func shareSources(aggregates []*aggregate) map[string]*source {
	sources := map[string]*source{}
	for _, a := range aggregates {
		if a.identify == nil {
			continue
		}
		if sources[a.address] == nil {
			sources[a.address] = &source{address: store.Digest(a.address), identify: a.identify}
			sources[a.address].last.Store(new(queue.Source))
		}
		a.source = sources[a.address]
		a.source.aggregates = append(a.source.aggregates, a)
	}
	return sources
}

func (s *source) keepIdentified(ctx context.Context, w *Worker) {
	for range wake.Every(ctx, identifyEvery) {
		found, err := s.ask(ctx)
		if err != nil { // its rebuilds report that
			s.isCurrent.Store(false)
			continue
		}
		last, wasCurrent := s.last.Swap(&found), s.isCurrent.Swap(true)
		if last.Identity != found.Identity || !wasCurrent {
			w.rejoin.Raise()
			for _, a := range s.aggregates {
				a.sweep.Raise()
			}
		}
	}
}

func (s *source) ask(ctx context.Context) (found queue.Source, err error) {
	ctx, cancel := context.WithTimeout(ctx, DefaultTimeout)
	defer cancel()
	found.Found = time.Now()
	if broken := flight.Isolate(func() { found.Identity, err = s.identify(ctx) }); broken != nil {
		return found, broken
	}
	found.Identity = store.Digest(found.Identity)
	return found, err
}

func (s *source) announced() fleet.Source {
	return fleet.Source{Address: s.address, Identity: s.last.Load().Identity}
}

// currentSource is the queue's Worker.Source.
func (a *aggregate) currentSource() queue.Source {
	if !a.source.isCurrent.Load() || a.isStandingBy.Load() {
		return queue.Source{}
	}
	return *a.source.last.Load()
}

// standBy stops or resumes the worker's rebuilds of the aggregate.
func (a *aggregate) standBy(elder *fleet.Worker) {
	switch was := a.isStandingBy.Swap(elder != nil); {
	case elder != nil && !was:
		a.log.Warn().Str("other_worker", elder.ID).Str("other_host", elder.Host).
			Msg("standing by, since an older worker builds this aggregate from another database; if that is no deploy, give each a namespace of its own")
	case elder == nil && was:
		a.log.Info().Msg("no longer standing by")
		a.sweep.Raise()
		a.due.Raise()
	}
}
