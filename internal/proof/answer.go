package proof

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

const (
	// One replica answers for a feed, so that more cost its source nothing. The others leave it about this long.
	standbyDelay = 400 * time.Millisecond
	// firstAnswerPatience is how long a process is not ready, since its feed has yet to answer.
	firstAnswerPatience = 2 * time.Second
	leaveTimeout        = time.Second
)

// A CatchUp returns once a feed has sent on all that it had when it was called. It fills in the pass's exceptions.
type CatchUp func(ctx context.Context) (fleet.Pass, error)

// An Answerer is a feed's side of the barrier.
type Answerer struct {
	Store      *store.Store
	Dependency fleet.Dependency
	CatchUp    CatchUp
	// AlsoFed, if set, returns aggregates that the feed has turned out to reach.
	AlsoFed func(ctx context.Context) ([]string, error)

	replica     string
	knownSince  atomic.Pointer[time.Time]
	hasAnswered atomic.Bool // or failed to
	failure     atomic.Pointer[error]
	lastSeen    fleet.Barrier             // passed by anyone
	relieved    atomic.Pointer[time.Time] // when another replica was last seen to pass one
}

// Ready returns an error until reads know of the feed, and it has had its chance to prove their values.
func (a *Answerer) Ready() error {
	switch since := a.knownSince.Load(); {
	case since == nil:
		return fmt.Errorf("%s has not reached Redis yet", a.Dependency)
	case !a.hasAnswered.Load() && time.Since(*since) < firstAnswerPatience:
		return fmt.Errorf("%s has not caught up yet", a.Dependency)
	}
	return nil
}

// Err returns why the feed's last try to catch up has failed, if it has.
func (a *Answerer) Err() error {
	if failure := a.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

// IsStandingBy reports whether another replica is answering for the feed.
func (a *Answerer) IsStandingBy() bool {
	relieved := a.relieved.Load()
	return relieved != nil && time.Since(*relieved) < fleet.SilentAfter
}

// Run answers barriers until ctx ends, and keeps the dependency in Redis, also after a flush.
func (a *Answerer) Run(ctx context.Context, hub *wake.Hub) {
	a.replica = rand.Text()[:12]

	// Apart, since a feed that is slow to catch up is the one that reads must know of.
	var noting sync.WaitGroup
	defer noting.Wait()
	noting.Go(func() { a.keepNoted(ctx) })

	news := wake.NewSignal()
	asked, _ := fleet.BarrierChannels(a.Store)
	defer hub.Listen(asked, func(string) { news.Raise() })()
	repeat(ctx, news, a.answer)
}

// repeat runs step on news, and now and then.
func repeat(ctx context.Context, news wake.Signal, step func(context.Context) error) {
	for {
		pause := fleet.NoteEvery
		if step(ctx) != nil {
			pause = feedPoll
		}
		if !news.Wait(ctx, pause) {
			return
		}
	}
}

func (a *Answerer) keepNoted(ctx context.Context) {
	noted := a.Dependency
	noted.Started = time.Now().UTC()
	repeat(ctx, nil, func(ctx context.Context) error {
		if a.AlsoFed != nil {
			more, err := a.AlsoFed(ctx)
			if err != nil {
				return err
			}
			noted.Fed = slices.Concat(a.Dependency.Fed, more)
		}
		err := fleet.NoteDependency(ctx, a.Store, noted)
		if err == nil {
			a.knownSince.CompareAndSwap(nil, new(time.Now()))
		}
		return err
	})

	if a.knownSince.Load() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), leaveTimeout)
		defer cancel()
		_ = fleet.NoteLeaving(ctx, a.Store, noted) // or it seems to have crashed, which is the safe side
	}
}

// answer passes the last barrier, and with it all before, unless a replica has.
func (a *Answerer) answer(ctx context.Context) error {
	isFirst := !a.hasAnswered.Load()
	if isFirst {
		if _, _, err := fleet.AskBarrier(ctx, a.Store, 0); err != nil {
			return err
		}
		defer a.hasAnswered.Store(true)
	}
	asked, last, err := fleet.LastPass(ctx, a.Store, a.Dependency)
	if isOthersTurn := last.By != a.replica && last.By != "" && !isFirst; err == nil && last.Barrier < asked && isOthersTurn {
		wake.Sleep(ctx, standbyDelay+mathrand.N(standbyDelay/2))
		var latest fleet.Barrier
		if latest, last, err = fleet.LastPass(ctx, a.Store, a.Dependency); last.Barrier < asked {
			asked = latest
		}
	}
	if err != nil {
		return err
	}
	if last.Barrier >= asked {
		if last.By != a.replica && last.Barrier != a.lastSeen {
			a.relieved.Store(new(time.Now()))
		}
		a.lastSeen = last.Barrier
		a.failure.Store(nil)
		return nil
	}

	a.relieved.Store(nil)
	pass, err := a.CatchUp(ctx)
	a.failure.Store(&err)
	if err != nil {
		return err
	}
	pass.Barrier, pass.By = asked, a.replica
	return fleet.PassBarrier(ctx, a.Store, a.Dependency, pass)
}
