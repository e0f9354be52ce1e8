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
	share    share
	claim    store.Claim
	mayClaim bool                  // a key may be due
	leased   map[*rebuild]struct{} // running, or ended but not yet recorded
	ended    []*rebuild            // not yet recorded
	renewal  *wake.Alarm
	habits   habits
	stuck    *wake.Alarm // a rebuild may have run for stuckAfter

	abandoned atomic.Int64
	mu        sync.Mutex
	inbox     []*rebuild // ended, and still holding a slot
}

func newDispatcher(a *aggregate) *dispatcher {
	return &dispatcher{
		aggregate: a, share: share{news: wake.NewSignal(), pool: a.pool}, leased: map[*rebuild]struct{}{}, renewal: wake.NewAlarm(),
		habits: newHabits(), stuck: wake.NewAlarm(),
		claim: store.Claim{Worker: a.worker.self.ID, Number: 1, Lease: a.worker.opts.Lease, Vets: a.vet != nil},
	}
}

// run claims until claimCtx ends, and returns once every rebuild is recorded or
// redisCtx ends. The handlers' contexts derive from handlerCtx.
func (d *dispatcher) run(claimCtx, handlerCtx, redisCtx context.Context) {
	defer d.renewal.Clear()
	defer d.stuck.Clear()
	for stop := claimCtx.Done(); stop != nil || len(d.leased) > 0; {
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
		d.mayClaim = d.mayClaim && claimCtx.Err() == nil
		if err := d.exchange(handlerCtx, redisCtx); err != nil {
			d.logRetry("dispatch", err)
			wake.Sleep(redisCtx, min(retryAfter, d.claim.Lease/10))
			d.share.news.Raise()
		}
	}
}

// end is how a rebuild's goroutine hands it back.
func (d *dispatcher) end(r *rebuild) {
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
		if r.holdsSlot {
			freed++
		}
		r.hasEnded = true
		d.habits.saw(r)
	}
	d.ended = append(d.ended, d.inbox...)
	clear(d.inbox)
	d.inbox = d.inbox[:0]
	return freed
}

// findStuck counts the rebuilds whose slots others may overdraw. The next exchange tells them.
func (d *dispatcher) findStuck() {
	for r := range d.leased {
		if r.isStuck || r.hasEnded || !r.holdsSlot {
			continue
		}
		if left := stuckAfter - time.Since(r.claimed); left > 0 {
			d.stuck.Set(max(left, stuckAfter/10))
		} else {
			d.habits.sawStuck(r)
		}
	}
}

// exchange records what has ended, and claims for the free slots, in one round trip.
func (d *dispatcher) exchange(handlerCtx, redisCtx context.Context) error {
	freed := d.collect()
	usage := d.habits.usage(d.memory, d.keysPerSlot())
	exchange, recorded := d.results()
	if recorded < len(d.ended) {
		d.share.news.Raise()
	}
	if d.mayClaim && d.abandoned.Load() >= maxAbandoned {
		d.log.Error().Msg("too many handlers ignore their context's end; starting no more until some return")
		d.mayClaim = false
	}
	// Unrecorded results hold memory, so they go before more are made.
	if d.mayClaim && recorded == len(d.ended) {
		exchange.Claim = d.claim
		exchange.Claim.BatchSize = d.keysPerSlot()
		exchange.Claim.Slots, exchange.Claim.Idle = d.worker.slots.take(&d.share, freed, usage)
	} else {
		d.worker.slots.give(&d.share, freed, usage)
	}
	if recorded == 0 && exchange.Claim.Slots == 0 {
		return nil
	}
	if exchange.Claim.Slots > 0 {
		d.due.Clear() // the reply says when next
	}

	sent := time.Now()
	reply, err := d.queue.Send(redisCtx, exchange)
	bySlot := slices.Collect(slices.Chunk(reply.Claimed, max(exchange.Claim.BatchSize, 1)))
	if exchange.Claim.Slots > 0 {
		d.worker.slots.give(&d.share, exchange.Claim.Slots-len(bySlot), usage)
	}
	if err != nil {
		if recorded == 1 && d.ended[0].isLarge() {
			d.failIfOversized(redisCtx, d.ended[0], err)
		}
		return err
	}
	for _, claimed := range bySlot {
		d.start(handlerCtx, claimed, sent)
	}
	if len(reply.Claimed) > 0 {
		d.stuck.Set(stuckAfter)
		d.renewal.Set(max(lease.RenewEvery(d.claim.Lease)-time.Since(sent), 0))
	}
	if exchange.Claim.Slots > 0 {
		d.claim.Number++
		d.mayClaim = false
		d.due.Set(reply.Next)
	}
	d.record(recorded, reply)
	return nil
}

// keysPerSlot keeps a batch's values to about half of max_size, which bounds them together.
func (d *dispatcher) keysPerSlot() int {
	if d.batch == nil {
		return 1
	}
	return max(min(d.batch.Size, d.maxSize/2/max(d.habits.size, 1)), 1)
}

// results makes an exchange of the first n ended rebuilds.
func (d *dispatcher) results() (exchange store.Exchange, n int) {
	size := 0
	for _, r := range d.ended[:min(len(d.ended), store.MaxBatch)] {
		if n > 0 && (size >= maxExchangeSize || r.isLarge() || d.ended[0].isLarge()) {
			break
		}
		if n++; r.failure != nil {
			exchange.Failures = append(exchange.Failures, *r.failure)
		} else {
			exchange.Commits = append(exchange.Commits, r.commit)
			size += r.commit.Size()
		}
	}
	return exchange, n
}

// record lets go of the first n ended rebuilds, whose ends Redis now has.
func (d *dispatcher) record(n int, reply store.Reply) {
	for _, r := range d.ended[:n] {
		if r.failure == nil {
			r.report.Outcome, r.report.Staleness = Outcome(reply.Committed[0].Outcome), reply.Committed[0].Staleness.Duration()
			reply.Committed = reply.Committed[1:]
		}
		r.lease.End(nil)
		r.memory.Release()
		delete(d.leased, r)
		d.logEnd(r)
	}
	if hook := d.worker.opts.Hooks.Rebuild; hook != nil {
		d.callHook(n, func(i int) { hook(d.ended[i].report) })
	}
	rest := copy(d.ended, d.ended[n:])
	clear(d.ended[rest:])
	d.ended = d.ended[:rest]

	for _, id := range reply.Outgoing {
		d.forwardSoon(id)
	}
	if n > 0 {
		d.scheduleSweep()
	}
}

// renew extends every lease in one call.
func (d *dispatcher) renew(ctx context.Context) {
	var (
		rebuilds []*rebuild
		claims   []*store.Rebuild
	)
	for r := range d.leased {
		if r.lease.Context().Err() == nil {
			rebuilds, claims = append(rebuilds, r), append(claims, &r.Rebuild)
		}
	}
	if len(rebuilds) == 0 {
		return
	}
	every, sent := lease.RenewEvery(d.claim.Lease), time.Now()
	ctx, cancel := context.WithTimeout(ctx, every)
	defer cancel()
	owned, err := d.queue.Renew(ctx, d.claim.Lease, claims)
	if err != nil {
		d.logRetry("renew", err)
		d.renewal.Set(min(retryAfter, every/4))
		return
	}
	for i, r := range rebuilds {
		r.lease.Renewed(sent, owned[i])
	}
	d.renewal.Set(max(every-time.Since(sent), 0))
}
