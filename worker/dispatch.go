package worker

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/lease"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

const (
	// maxTurnSize bounds the bytes of a turn beyond its first value, so that
	// renewals and other clients get their turn too.
	maxTurnSize = 1 << 20
	// maxAbandoned bounds an aggregate's handlers that ignore their context's end.
	maxAbandoned = 1024
)

// A dispatcher claims one aggregate's keys, starts their rebuilds, renews their
// leases and records their ends. Whatever ends during one round trip shares the next.
type dispatcher struct {
	*aggregate
	share   share
	claim   store.Claim
	wants   bool                  // a key may be due
	leased  map[*rebuild]struct{} // running, or ended but not yet recorded
	ended   []*rebuild            // not yet recorded
	renewal *wake.Alarm

	abandoned atomic.Int64
	mu        sync.Mutex
	inbox     []*rebuild // ended, and still holding a slot
}

func newDispatcher(a *aggregate) *dispatcher {
	return &dispatcher{
		aggregate: a, share: share{news: wake.NewSignal()}, leased: map[*rebuild]struct{}{}, renewal: wake.NewAlarm(),
		claim: store.Claim{Worker: a.worker.self.ID, Number: 1, Lease: a.worker.opts.Lease},
	}
}

// run claims until taking ends, and returns once every rebuild is recorded or
// talking ends. The handlers' contexts derive from working.
func (d *dispatcher) run(taking, working, talking context.Context) {
	defer d.renewal.Clear()
	for stop := taking.Done(); stop != nil || len(d.leased) > 0; {
		select {
		case <-talking.Done():
			return
		case <-stop:
			stop = nil
		case <-d.renewal.Signal:
			d.renew(talking)
		case <-d.due.Signal:
			d.wants = true
		case <-d.share.news:
		}
		d.wants = d.wants && taking.Err() == nil
		if err := d.turn(working, talking); err != nil {
			d.trouble("dispatch", err)
			wake.Sleep(talking, min(retryAfter, d.claim.Lease/10))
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
	freed := len(d.inbox)
	d.ended = append(d.ended, d.inbox...)
	clear(d.inbox)
	d.inbox = d.inbox[:0]
	return freed
}

// turn records what has ended, and claims for the free slots, in one round trip.
func (d *dispatcher) turn(working, talking context.Context) error {
	freed := d.collect()
	turn, recorded := d.results()
	if recorded < len(d.ended) {
		d.share.news.Raise()
	}
	if d.wants && d.abandoned.Load() >= maxAbandoned {
		d.log.Error().Msg("too many handlers ignore their context's end; starting no more until some return")
		d.wants = false
	}
	// Unrecorded results hold memory, so they go before more are made.
	if d.wants && recorded == len(d.ended) {
		turn.Claim = d.claim
		turn.Claim.Slots = d.worker.slots.take(&d.share, freed)
	} else {
		d.worker.slots.give(&d.share, freed)
	}
	if recorded == 0 && turn.Claim.Slots == 0 {
		return nil
	}
	if turn.Claim.Slots > 0 {
		d.due.Clear() // the reply says when next
	}

	sent := time.Now()
	turned, err := d.queue.Take(talking, turn)
	if turn.Claim.Slots > 0 {
		d.worker.slots.give(&d.share, turn.Claim.Slots-len(turned.Claimed))
	}
	if err != nil {
		d.blame(d.ended[:recorded], err)
		return err
	}
	for _, claimed := range turned.Claimed {
		d.leased[d.start(working, claimed, sent)] = struct{}{}
	}
	if len(turned.Claimed) > 0 {
		d.renewal.Set(max(lease.RenewEvery(d.claim.Lease)-time.Since(sent), 0))
	}
	if turn.Claim.Slots > 0 {
		d.claim.Number++
		d.wants = false
		d.due.Set(turned.Next)
	}
	d.record(recorded, turned)
	return nil
}

// results makes a turn of the first n ended rebuilds.
func (d *dispatcher) results() (turn store.Turn, n int) {
	for size := 0; n < min(len(d.ended), store.MaxBatch) && size < maxTurnSize; n++ {
		if r := d.ended[n]; r.failure != nil {
			turn.Failures = append(turn.Failures, *r.failure)
		} else {
			turn.Commits = append(turn.Commits, r.commit)
			size += r.commit.Size
		}
	}
	return turn, n
}

// blame fails a rebuild whose large value Redis keeps refusing, as it does past
// proto-max-bulk-len, so that it does not hold up the results behind it for ever.
func (d *dispatcher) blame(sent []*rebuild, err error) {
	const large, tries = 512 << 10, 3
	for _, r := range sent {
		if r.failure == nil && r.commit.Size > large {
			if r.refusals++; r.refusals == tries {
				d.conclude(context.Background(), r, store.Built{}, fmt.Errorf("storing a value of about %d bytes: %w", r.commit.Size, err))
			}
		}
	}
}

// record lets go of the first n ended rebuilds, whose ends Redis now has.
func (d *dispatcher) record(n int, turned store.Turned) {
	for _, r := range d.ended[:n] {
		if r.failure == nil {
			r.report.Outcome, r.report.Staleness = Outcome(turned.Committed[0].Outcome), max(turned.Committed[0].Staleness, 0)
			turned.Committed = turned.Committed[1:]
		}
		r.lease.End(nil)
		delete(d.leased, r)
		d.tell(r)
	}
	rest := copy(d.ended, d.ended[n:])
	clear(d.ended[rest:])
	d.ended = d.ended[:rest]

	if turned.Outgoing != "" {
		select {
		case d.outgoing <- turned.Outgoing:
		default: // it is safe in Redis, and a sweep finds it
		}
	}
	if n > 0 {
		d.stir()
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
		d.trouble("renew", err)
		d.renewal.Set(min(retryAfter, every/4))
		return
	}
	for i, r := range rebuilds {
		r.lease.Renewed(sent, owned[i])
	}
	d.renewal.Set(max(every-time.Since(sent), 0))
}
