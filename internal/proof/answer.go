package proof

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// A CatchUp returns once a feed has sent on all that it had when it was called. except
// has the aggregates for which that does not hold, with the cause of each.
type CatchUp func(ctx context.Context) (except map[string]string, err error)

// An Answerer is a feed's side of the barrier.
type Answerer struct {
	Store      *store.Store
	Dependency fleet.Dependency
	CatchUp    CatchUp // nil if the dependency has no end

	isKnown atomic.Bool
}

// Ready returns an error until settled reads know of the feed.
func (a *Answerer) Ready() error {
	if !a.isKnown.Load() {
		return fmt.Errorf("%s has not reached Redis yet", a.Dependency)
	}
	return nil
}

// Run answers barriers until ctx ends, and keeps the dependency in Redis, also after a flush.
func (a *Answerer) Run(ctx context.Context, hub *wake.Hub) {
	// Apart, since a feed that is slow to catch up is the one that reads must know of.
	var noting sync.WaitGroup
	defer noting.Wait()
	noting.Go(func() { repeat(ctx, nil, a.noteDependency) })
	if a.CatchUp == nil {
		return
	}
	news := wake.NewSignal()
	asked, _ := fleet.BarrierChannels(a.Store)
	defer hub.Listen(asked, func(string) { news.Raise() })()
	repeat(ctx, news, a.answer)
}

// repeat runs step on news, and now and then. The feed's own loop meets the same faults, and reports them.
func repeat(ctx context.Context, news wake.Signal, step func(context.Context) error) {
	for {
		pause := fleet.ReportEvery
		if step(ctx) != nil {
			pause = feedPoll
		}
		if !news.Wait(ctx, pause) {
			return
		}
	}
}

func (a *Answerer) noteDependency(ctx context.Context) error {
	err := fleet.NoteDependency(ctx, a.Store, a.Dependency)
	if err == nil {
		a.isKnown.Store(true)
	}
	return err
}

// answer passes the last barrier, and with it all before, unless a replica has.
func (a *Answerer) answer(ctx context.Context) error {
	asked, passes, err := fleet.Barrier(ctx, a.Store, a.Dependency)
	if err != nil || passes[0].Barrier >= asked {
		return err
	}
	except, err := a.CatchUp(ctx)
	if err != nil {
		return err
	}
	return fleet.PassBarrier(ctx, a.Store, a.Dependency, fleet.Pass{Barrier: asked, Except: except})
}
