package client

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

const (
	// A read that polls begins quickly, and slows down to quickPoll.
	firstPoll, quickPoll = time.Millisecond, slowPoll / 10
	// passingFault is how long Redis may fail a wait that is under way.
	passingFault = 2 * slowPoll
)

// serve asks Redis whenever there is news, and answers the waiters that it can.
func (c *Client) serve(ctx context.Context, ref Ref, ws *waits, w *wait) {
	var (
		known         = c.shared.recall(ref)
		lastAnswer    time.Time
		workerChecked = time.Now()
		nextPoll      = firstPoll
	)
	for pause := time.Duration(0); ; {
		if pause > 0 && !w.news.Wait(ctx, pause) {
			return
		}
		waiters, demands := ws.beginRequest(w)
		answer, err := queue.Of(c.store, ref.Aggregate).Request(ctx, ref.Key, queue.NeedOf(demands, known))
		if err != nil {
			pause = quickPoll
			if time.Since(lastAnswer) >= passingFault {
				for _, me := range waiters {
					ws.answer(ref.Key, w, me, nil, err)
				}
			}
			continue
		}
		answer.Value = c.shared.keep(ref, answer.Value)
		known, lastAnswer, pause = answer.Value, time.Now(), slowPoll

		var noWorker error
		if time.Since(workerChecked) >= slowPoll {
			noWorker, workerChecked = c.checkWorker(ctx, ref.Aggregate, ws), time.Now()
		}
		for _, me := range waiters {
			verdict := me.demand.Judge(answer)
			if verdict == queue.Met {
				ws.answer(ref.Key, w, me, answer.Value, nil)
			} else if err := cmp.Or(errorOf(verdict, answer), noWorker); err != nil {
				ws.answer(ref.Key, w, me, nil, err)
			} else if verdict == queue.Polling {
				pause = nextPoll
			}
		}
		nextPoll = min(2*nextPoll, quickPoll)
		ws.endRequest(w, answer)
	}
}

// errorOf returns nil for a verdict that does not end the read with an error.
func errorOf(verdict queue.Verdict, answer queue.Answer) error {
	switch verdict {
	case queue.Refused:
		return ErrTooManyRequested
	case queue.Full:
		return ErrFull
	case queue.Unfit:
		return fmt.Errorf("%w: %s", event.ErrInvalid, answer.Error)
	case queue.Failed:
		return fmt.Errorf("%w: %s", ErrRebuildFailed, answer.Error)
	default:
		return nil
	}
}

// beginRequest returns those whom the next request serves. One who joins later needs a later one.
func (ws *waits) beginRequest(w *wait) (waiters []*waiter, demands []*queue.Demand) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.missing = false
	waiters = slices.Collect(maps.Keys(w.waiters))
	for _, me := range waiters {
		demands = append(demands, me.demand)
	}
	return waiters, demands
}

func (ws *waits) endRequest(w *wait, answer queue.Answer) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w.missing = answer.Value == nil
}

func (ws *waits) answer(key string, w *wait, me *waiter, value *values.Value, err error) {
	me.value, me.err = value, err
	ws.leave(key, w, me)
	close(me.done)
}

// checkWorker returns ErrNoWorker if Redis says that none handles the aggregate.
func (c *Client) checkWorker(ctx context.Context, aggregate string, ws *waits) error {
	handled, err := ws.registry.Do(ctx, struct{}{}, func(ctx context.Context) (bool, error) { return fleet.IsHandled(ctx, c.store, aggregate) })
	if err == nil && !handled {
		return fmt.Errorf("%w in the namespace %q", ErrNoWorker, c.Namespace())
	}
	return nil
}
