package routes

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// A listener is one subscription to a channel, as far as barriers need it.
type listener struct {
	pubsub     *redis.PubSub
	pongs      chan string   // the last, once all before it has been passed on
	isUnbroken chan struct{} // closed once all that came before the subscription is accounted for
	ended      <-chan struct{}
}

var errNotSubscribed = errors.New("it is not subscribed")

// answer is called by the one goroutine that reads the subscription.
func (l *listener) answer(ping string) {
	select {
	case <-l.pongs:
	default:
	}
	l.pongs <- ping
}

// catchUpChannel sends a ping, whose answer comes behind all that was published before.
func catchUpChannel(ctx context.Context, r *route) error {
	var l *listener
	starting, cancel := context.WithTimeout(ctx, retryInterval)
	defer cancel()
	if wake.Until(starting, retryInterval, func() (bool, error) { l = r.listener.Load(); return l != nil, nil }) != nil {
		return errNotSubscribed
	}

	ping := rand.Text()
	for unbroken, pongs := l.isUnbroken, chan string(nil); ; {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-l.ended:
			return errNotSubscribed
		case <-unbroken:
			unbroken, pongs = nil, l.pongs
			if err := l.pubsub.Ping(ctx, ping); err != nil {
				return err
			}
		case pong := <-pongs:
			if pong == ping {
				return nil
			}
		}
	}
}

// closeGap invalidates all, unless another replica shows that it was still listening when this one began to.
func (r *route) closeGap(ctx context.Context, l *listener) {
	for r.tryClosingGap(ctx) != nil {
		if !wake.Sleep(ctx, retryInterval) {
			return
		}
	}
	close(l.isUnbroken)
}

func (r *route) tryClosingGap(ctx context.Context) error {
	const patience, slowestPoll = time.Second, 20 * time.Millisecond
	began, _, err := fleet.AskBarrier(ctx, r.store, 0)
	if err != nil {
		return err
	}
	var last fleet.Pass
	giveUpAt := time.Now().Add(patience)
	err = wake.Until(ctx, slowestPoll, func() (isDone bool, err error) {
		_, last, err = fleet.LastPass(ctx, r.store, r.answerer.Dependency)
		isNobodyThere := began.Time().Sub(last.Barrier.Time()).Duration() > fleet.SilentAfter
		return last.Barrier >= began || isNobodyThere || time.Now().After(giveUpAt), err
	})
	if err != nil || last.Barrier >= began {
		return err
	}

	targets := slices.Compact(slices.Sorted(slices.Values(r.answerer.Dependency.Targets)))
	if isNewRoute := last.Barrier == 0; isNewRoute {
		targets = slices.DeleteFunc(targets, func(aggregate string) (isEmpty bool) {
			keys, err := queue.Of(r.store, aggregate).CountKeys(ctx)
			return aggregate != "" && keys == 0 && err == nil
		})
	}
	return r.void(ctx, targets, "no replica was subscribed to the channel")
}
