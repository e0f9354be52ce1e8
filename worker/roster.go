package worker

import (
	"context"
	"errors"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// idleSweeps is how many aggregates are swept on each heartbeat in case a wake-up
// was lost. It is a fixed number so that an idle worker's load on Redis is too.
const idleSweeps = 2

// A roster keeps the worker on the fleet's roll, and notices when others drop off it.
type roster struct {
	worker     *Worker
	aggregates []*aggregate
	peers      map[string]time.Duration // how long each had been silent
}

func (r *roster) heartbeat(ctx context.Context, announce bool) (peers map[string]time.Duration, err error) {
	defs := make(map[string]store.Definition, len(r.aggregates))
	for _, a := range r.aggregates {
		defs[a.name] = a.def
	}
	if announce {
		err = r.noteUntoldPatterns(ctx)
	}
	if err == nil {
		peers, err = r.worker.store.Heartbeat(ctx, r.worker.self, defs, announce)
	}
	if ctx.Err() == nil && !errors.Is(err, store.ErrFormat) {
		r.worker.health.observe("heartbeat", err)
	}
	return peers, err
}

// join waits for Redis. It fails only on a format that this release does not know.
func (r *roster) join(ctx context.Context) (err error) {
	for {
		if r.peers, err = r.heartbeat(ctx, true); err == nil || errors.Is(err, store.ErrFormat) {
			return err
		}
		if !wake.Sleep(ctx, retryAfter) {
			return nil
		}
	}
}

// run sends heartbeats until ctx ends, or a later release has changed the format.
func (r *roster) run(ctx context.Context) error {
	next, announce := 0, false
	for pause := store.HeartbeatEvery; r.worker.rejoin.Wait(ctx, pause); {
		peers, err := r.heartbeat(ctx, announce)
		if errors.Is(err, store.ErrFormat) {
			return err
		}
		if err != nil {
			pause = retryAfter
			continue
		}
		// A peer that went may have left events and leases, and its definitions in the catalogue.
		announce = r.lostPeer(peers)
		pause, r.peers = store.HeartbeatEvery, peers
		sweeps := min(idleSweeps, len(r.aggregates))
		if announce {
			sweeps = len(r.aggregates)
		}
		for range sweeps {
			next = (next + 1) % len(r.aggregates)
			r.aggregates[next].sweep.Raise()
		}
	}
	return nil
}

// lostPeer reports whether a worker has just left, or just fallen silent.
func (r *roster) lostPeer(now map[string]time.Duration) bool {
	const suspect = store.HeartbeatEvery * 3 / 2
	for id, before := range r.peers {
		if silence, ok := now[id]; !ok || before < suspect && silence >= suspect {
			return true
		}
	}
	return false
}

// leave is a courtesy: the others would clean up after a while anyway.
func (r *roster) leave(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	for _, a := range r.aggregates {
		err := a.leave(ctx)
		a.due.Clear()
		a.sweep.Clear()
		if store.IsOutage(err) {
			return
		}
	}
	_ = r.worker.store.Leave(ctx, r.worker.self.ID)
}
