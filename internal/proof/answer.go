package proof

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// A CatchUp returns once a feed has sent on all that it had when it was called. except
// has the aggregates for which that does not hold, with the cause of each.
type CatchUp func(ctx context.Context) (except map[string]string, err error)

// An Answerer is a feed's side of the barrier.
type Answerer struct {
	Store   *store.Store
	Lead    store.Lead
	CatchUp CatchUp // nil if the lead has no end

	isKnown atomic.Bool
}

// Ready returns an error until settled reads know of the feed.
func (a *Answerer) Ready() error {
	if !a.isKnown.Load() {
		return fmt.Errorf("%s has not reached Redis yet", a.Lead)
	}
	return nil
}

// Run answers barriers until ctx ends, and keeps the lead in Redis, also after a flush.
func (a *Answerer) Run(ctx context.Context, hub *wake.Hub) {
	// Apart, since a feed that is slow to catch up is the one that reads must know of.
	var noting sync.WaitGroup
	defer noting.Wait()
	noting.Go(func() { repeat(ctx, nil, a.noteLead) })
	if a.CatchUp == nil {
		return
	}
	news := wake.NewSignal()
	asked, _ := a.Store.BarrierChannels()
	defer hub.Listen(asked, func(string) { news.Raise() })()
	repeat(ctx, news, a.answer)
}

// repeat runs step on news, and now and then. The feed's own loop meets the same faults, and reports them.
func repeat(ctx context.Context, news wake.Signal, step func(context.Context) error) {
	for pause := time.Duration(0); pause == 0 || news.Wait(ctx, pause); {
		if pause = store.ReportEvery; step(ctx) != nil {
			pause = feedPoll
		}
	}
}

func (a *Answerer) noteLead(ctx context.Context) error {
	err := a.Store.NoteLead(ctx, a.Lead)
	if err == nil {
		a.isKnown.Store(true)
	}
	return err
}

// answer passes the last barrier, and with it all before, unless a replica has.
func (a *Answerer) answer(ctx context.Context) error {
	asked, passes, err := a.Store.Barrier(ctx, a.Lead)
	if err != nil || passes[0].Barrier >= asked {
		return err
	}
	except, err := a.CatchUp(ctx)
	if err != nil {
		return err
	}
	return a.Store.PassBarrier(ctx, a.Lead, store.Pass{Barrier: asked, Except: except})
}
