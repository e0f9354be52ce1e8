package worker

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

const (
	// idleSweeps is how many aggregates are swept on each heartbeat in case a wake-up
	// was lost. It is a fixed number so that an idle worker's load on Redis is too.
	idleSweeps = 2
	// suspectAfter is how long a worker may be silent before others read its aggregates' events.
	suspectAfter = fleet.HeartbeatEvery * 7 / 4
)

// A roster keeps the worker in the fleet's registry, and works out from that whose events it reads.
type roster struct {
	worker     *Worker
	aggregates []*aggregate
	defs       map[string]store.Definition

	hasNews bool // about the worker, that Redis lacks
	pulse   fleet.Pulse
	details []fleet.Worker // as of the pulse's edition
	present []string       // the IDs of those that are not suspect
}

func newRoster(w *Worker, aggregates []*aggregate) *roster {
	r := &roster{worker: w, aggregates: aggregates, defs: map[string]store.Definition{}}
	for _, a := range aggregates {
		r.defs[a.name] = a.def
	}
	return r
}

// heartbeat reports whether a worker has left, or fallen silent.
func (r *roster) heartbeat(ctx context.Context, announce bool) (hasLostPeer bool, err error) {
	w := r.worker
	for _, a := range r.aggregates {
		if a.source != nil && w.self.Sources[a.name] != a.source.announced() {
			w.self.Sources[a.name], r.hasNews = a.source.announced(), true
		}
	}
	pulse, err := fleet.Heartbeat(ctx, w.store, &w.self, r.defs, announce || r.hasNews)
	r.hasNews = r.hasNews && err != nil
	if err == nil && (pulse.Edition != r.pulse.Edition || len(pulse.Silence) != len(r.pulse.Silence)) {
		r.details, err = fleet.Workers(ctx, w.store)
	}
	if ctx.Err() == nil && !errors.Is(err, store.ErrFormat) {
		w.health.observe("heartbeat", err)
	}
	// A worker that cannot tell who is there takes itself to be alone. Two readers only waste work.
	var peers []fleet.Worker
	r.pulse = fleet.Pulse{}
	if err == nil {
		r.pulse = pulse
		r.yield()
		peers = slices.DeleteFunc(slices.Clone(r.details), func(peer fleet.Worker) bool {
			silence, isAlive := pulse.Silence[peer.ID]
			return !isAlive || silence >= suspectAfter || peer.ID == w.self.ID
		})
	}
	for _, id := range r.present {
		hasLostPeer = hasLostPeer || !slices.ContainsFunc(peers, func(peer fleet.Worker) bool { return peer.ID == id })
	}
	r.present = nil
	for _, peer := range peers {
		r.present = append(r.present, peer.ID)
	}
	r.assign(peers)
	return hasLostPeer, err
}

// yield keeps the values of two databases, such as production's and staging's, from mixing under one name.
func (r *roster) yield() {
	for _, a := range r.aggregates {
		var elder *fleet.Worker
		for i := 0; a.source != nil && i < len(r.details); i++ {
			if r.worker.self.YieldsTo(r.details[i], a.name) {
				elder = &r.details[i]
			}
		}
		a.standBy(elder)
	}
}

// assign gives each aggregate to the worker whose ID hashes highest with its name. So
// all agree with no word between them, and few aggregates move when a worker comes or goes.
func (r *roster) assign(peers []fleet.Worker) {
	rank := func(worker, aggregate string) string {
		sum := sha256.Sum256([]byte(worker + aggregate))
		return string(sum[:])
	}
	for _, a := range r.aggregates {
		ours, isReader, isAlone := rank(r.worker.self.ID, a.name), true, true
		for _, peer := range peers {
			if peer.Handles(a.name) && !peer.Draining {
				isReader, isAlone = isReader && rank(peer.ID, a.name) < ours, false
			}
		}
		a.isAlone.Store(isAlone)
		if wasReader := a.isReader.Swap(isReader); wasReader != isReader {
			a.isCaughtUp.Store(false)
			a.mustProveAnew.Store(true)
			r.worker.regroup.Raise()
			r.worker.resurvey.Raise()
		}
	}
}

// join waits for Redis, and for the end of a migration. It fails only on a format that this release does not know.
func (r *roster) join(ctx context.Context) error {
	for {
		_, err := r.heartbeat(ctx, true)
		if errors.Is(err, store.ErrUnmigrated) {
			if err = r.worker.migrate(ctx); err == nil {
				continue
			}
		} else if err == nil || errors.Is(err, store.ErrFormat) {
			return err
		}
		if !wake.Sleep(ctx, retryAfter) {
			return nil
		}
	}
}

// run sends heartbeats until ctx ends, or another release has changed the format.
func (r *roster) run(claimCtx, ctx context.Context) error {
	w, next, announce := r.worker, 0, false
	defer context.AfterFunc(claimCtx, w.rejoin.Raise)()
	pause := r.pause()
	for w.rejoin.Wait(ctx, pause) {
		if claimCtx.Err() != nil && !w.self.Draining {
			w.self.Draining, announce = true, true
		}
		hasLostPeer, err := r.heartbeat(ctx, announce)
		if errors.Is(err, store.ErrFormat) {
			return err
		}
		if err != nil {
			pause = retryAfter
			continue
		}
		// A peer that went may have left leases, and its definitions in the catalogue.
		pause, announce = r.pause(), hasLostPeer && !w.self.Draining
		sweeps := min(idleSweeps, len(r.aggregates))
		if hasLostPeer {
			sweeps = len(r.aggregates)
		}
		for range sweeps {
			next = (next + 1) % len(r.aggregates)
			r.aggregates[next].sweep.Raise()
		}
	}
	return nil
}

// pause brings the next heartbeat forward to when a peer that is overdue would be suspect.
func (r *roster) pause() time.Duration {
	pause := fleet.HeartbeatEvery
	for _, silence := range r.pulse.Silence {
		if silence < suspectAfter {
			pause = min(pause, suspectAfter-silence+time.Millisecond)
		}
	}
	return pause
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
	_ = fleet.Leave(ctx, r.worker.store, r.worker.self.ID)
}
