package worker

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/queue"
)

const (
	// maxExchangeSize bounds the bytes of an exchange beyond its first value, so that
	// renewals and other clients are served too.
	maxExchangeSize = 1 << 20
	// maxAbandoned bounds an aggregate's handlers that ignore their context's end.
	maxAbandoned = 1024
)

// A dispatcher claims one aggregate's keys, starts their rebuilds, renews their
// leases and records their ends. Whatever ends during one round trip shares the next.
type dispatcher struct {
	*aggregate
	share     share
	claim     queue.Claim
	mayClaim  bool               // a key may be due
	calls     map[*call]struct{} // running, or ended but not yet recorded
	ended     []*rebuild         // not yet recorded
	renewal   *wake.Alarm
	estimates estimates
	stuck     *wake.Alarm // a rebuild may have run for stuckAfter

	abandoned atomic.Int64
	mu        sync.Mutex
	inbox     []ended
}

type ended struct {
	*rebuild
	freesSlot bool
}

func newDispatcher(a *aggregate) *dispatcher {
	return &dispatcher{
		aggregate: a, share: share{news: wake.NewSignal(), pool: a.pool}, calls: map[*call]struct{}{}, renewal: wake.NewAlarm(),
		estimates: newEstimates(), stuck: wake.NewAlarm(),
		claim: queue.Claim{Number: 1, Lease: a.worker.opts.Lease},
	}
}

// run claims until claimCtx ends, and returns once every rebuild is recorded or
// redisCtx ends. The handlers' contexts derive from handlerCtx.
func (d *dispatcher) run(claimCtx, handlerCtx, redisCtx context.Context) {
	defer d.renewal.Clear()
	defer d.stuck.Clear()
	for stop := claimCtx.Done(); stop != nil || len(d.calls) > 0; {
		select {
		case <-redisCtx.Done():
			return
		case <-stop:
			stop = nil
		case <-d.renewal.Signal:
			d.renew(redisCtx)
		case <-d.stuck.Signal:
			d.findStuck()
		case <-d.due.Signal:
			d.mayClaim = true
		case <-d.share.news:
		}
		d.mayClaim = d.mayClaim && claimCtx.Err() == nil && !d.isStandingBy.Load()
		if err := d.exchange(handlerCtx, redisCtx); err != nil {
			d.recover(redisCtx, "dispatch", err)
			wake.Sleep(redisCtx, min(retryAfter, d.claim.Lease/10))
			d.share.news.Raise()
		}
	}
}

// end is how a call's goroutine hands a rebuild back.
func (d *dispatcher) end(r ended) {
	d.mu.Lock()
	d.inbox = append(d.inbox, r)
	d.mu.Unlock()
	d.share.news.Raise()
}

// collect returns how many slots the newly ended rebuilds free.
func (d *dispatcher) collect() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	freed := 0
	for _, r := range d.inbox {
		if r.freesSlot {
			r.call.hasEnded = true
			freed++
			if r.call.isStuck {
				d.estimates.stuck--
			}
		}
		d.estimates.saw(r.rebuild)
		d.ended = append(d.ended, r.rebuild)
	}
	clear(d.inbox)
	d.inbox = d.inbox[:0]
	return freed
}

// findStuck counts the calls whose slots others may overdraw. The next exchange tells them.
func (d *dispatcher) findStuck() {
	for c := range d.calls {
		if c.isStuck || c.hasEnded {
			continue
		}
		if left := stuckAfter - time.Since(c.claimed); left > 0 {
			d.stuck.Set(max(left, stuckAfter/10))
		} else {
			d.estimates.sawStuck(c)
		}
	}
}

// exchange records what has ended, and claims for the free slots, in one round trip.
func (d *dispatcher) exchange(handlerCtx, redisCtx context.Context) error {
	freed := d.collect()
	usage := d.estimates.usage(d.memory, d.keysPerSlot())
	endings := d.endings()
	if len(endings) < len(d.ended) {
		d.share.news.Raise()
	}
	if d.mayClaim && d.abandoned.Load() >= maxAbandoned {
		d.log.Error().Msg("too many handlers ignore their context's end; starting no more until some return")
		d.mayClaim = false
	}

	// Unrecorded results hold memory, so they go before more are made.
	claim := d.claim
	if d.mayClaim && len(endings) == len(d.ended) {
		claim.Size = d.keysPerSlot()
		claim.Calls, claim.Idle = d.worker.slots.take(&d.share, freed, usage)
	} else {
		d.worker.slots.give(&d.share, freed, usage)
	}
	hasResults, isClaiming := len(endings) > 0, claim.Calls > 0
	if !hasResults && !isClaiming {
		return nil
	}

	if isClaiming {
		d.due.Clear() // the reply says when next
	}
	sent := time.Now()
	outcomes, claimed, err := d.queue.Send(redisCtx, endings, claim)
	if isClaiming {
		d.worker.slots.give(&d.share, claim.Calls-len(claimed.Calls), usage)
	}
	if err != nil {
		if len(endings) == 1 && d.ended[0].isLarge() {
			d.failIfOversized(redisCtx, d.ended[0], err)
		}
		return err
	}

	for _, rebuilds := range claimed.Calls {
		d.start(handlerCtx, rebuilds, sent)
	}
	if len(claimed.Calls) > 0 {
		d.stuck.Set(stuckAfter)
		d.renewal.Set(max(lease.RenewEvery(d.claim.Lease)-time.Since(sent), 0))
	}
	if isClaiming {
		d.claim.Number++
		d.mayClaim = false
		d.noteStandby(claimed.IsStandby)
		d.comeAfter(claimed.Next)
	}
	d.record(outcomes)
	return nil
}

// keysPerSlot keeps a batch's values to about half of max_size, which bounds them together.
func (d *dispatcher) keysPerSlot() int {
	return max(min(d.batch.Size, d.maxSize/2/max(d.estimates.size, 1)), 1)
}

// endings returns as many of the first ended rebuilds as one exchange takes.
func (d *dispatcher) endings() (endings []queue.Ending) {
	size := 0
	for i, r := range d.ended[:min(len(d.ended), store.MaxBatch)] {
		if i > 0 && (size >= maxExchangeSize || r.isLarge() || d.ended[0].isLarge()) {
			break
		}
		endings = append(endings, r.Ending)
		if r.Result != nil {
			size += r.Result.Size()
		}
	}
	return endings
}

// record lets go of the first ended rebuilds, whose ends Redis now has.
func (d *dispatcher) record(outcomes []queue.Outcome) {
	n := len(outcomes)
	for i, r := range d.ended[:n] {
		if r.Result != nil {
			r.report.Outcome, r.report.Staleness = Outcome(outcomes[i].Kind), outcomes[i].Staleness
			d.waste.add(r)
		}
		if r.reserved != nil {
			r.reserved.Release()
		}
		r.Result, r.isRecorded = nil, true
		r.call.unrecorded--
		if r.call.unrecorded == 0 {
			r.call.lease.End(nil)
			delete(d.calls, r.call)
		}
		d.logEnd(r)
	}
	if hook := d.worker.opts.Hooks.Rebuild; hook != nil {
		d.callHook(n, func(i int) { hook(d.ended[i].report) })
	}
	d.ended = slices.Delete(d.ended, 0, n)
	if n > 0 {
		d.scheduleTidy()
	}
}

// renew extends every lease at once.
func (d *dispatcher) renew(ctx context.Context) {
	var (
		rebuilds []*queue.Rebuild
		calls    []*call // of each
	)
	for c := range d.calls {
		for _, r := range c.rebuilds {
			if !r.isRecorded && c.lease.Context().Err() == nil {
				rebuilds, calls = append(rebuilds, r.Rebuild), append(calls, c)
			}
		}
	}
	if len(rebuilds) == 0 {
		return
	}
	every, sent := lease.RenewEvery(d.claim.Lease), time.Now()
	ctx, cancel := context.WithTimeout(ctx, every)
	defer cancel()
	owned, err := d.queue.Renew(ctx, d.claim.Lease, rebuilds)
	if err != nil {
		d.recover(ctx, "renew", err)
		d.renewal.Set(min(retryAfter, every/4))
		return
	}
	for i, c := range calls {
		c.lease.Renewed(sent, owned[i])
	}
	d.renewal.Set(max(every-time.Since(sent), 0))
}
