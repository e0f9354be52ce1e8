package worker

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

const (
	// surveysPerPace bounds what a crowd of settled reads, each with its barrier, costs a worker.
	surveysPerPace = 20
	// catalogLife is how long another worker's max_lag takes to set the pace of its sources here.
	catalogLife = 10 * time.Second
)

// A surveyor asks the feeds for barriers, reads how far they have come, and has the worker's aggregates vouched for.
type surveyor struct {
	worker     *Worker
	aggregates []*aggregate

	inTouchSince time.Time // with Redis
	lastAsked    time.Time
	lastPaced    time.Time
}

func (s *surveyor) run(ctx context.Context) {
	for {
		pace, err := s.survey(ctx)
		pause := pace - time.Since(s.lastAsked)
		switch {
		case err != nil:
			s.inTouchSince, pause = time.Time{}, retryAfter
		case pace == 0: // no feed concerns this worker, and a new one says so
			pace, pause = fleet.NoteEvery, fleet.SilentAfter
		}
		rest := pace / surveysPerPace
		if !wake.Sleep(ctx, rest) || !s.worker.resurvey.Wait(ctx, pause-rest) {
			return
		}
	}
}

// survey returns how often barriers are needed, or 0 for never.
func (s *surveyor) survey(ctx context.Context) (pace time.Duration, err error) {
	w := s.worker
	paths, err := fleet.ReadPaths(ctx, w.store, fleet.AllPasses)
	if err == nil && len(paths.All) > 0 && time.Since(s.lastPaced) > catalogLife {
		err = s.setPaces(ctx)
	}
	if err != nil {
		return 0, err
	}
	if s.inTouchSince.IsZero() {
		s.inTouchSince = time.Now()
	}
	for _, a := range s.aggregates {
		isFed := slices.ContainsFunc(paths.All, func(path fleet.Path) bool { return path.Feeds(a.name) })
		if isFed || a.dependents != nil {
			pace = min(cmp.Or(pace, a.proofPace()), a.proofPace())
		}
	}

	found := &proof.Survey{Paths: paths}
	isLate := func(path fleet.Path) bool { return path.Pass.Barrier < paths.Asked }
	isTimeToAsk := pace != 0 && time.Since(s.lastAsked) >= pace
	if last := w.survey.Load(); last != nil && !isTimeToAsk {
		found.Reports = last.Reports
	}
	if isTimeToAsk {
		if slices.ContainsFunc(paths.All, isLate) {
			found.Reports, _ = fleet.Feeds(ctx, w.store) // they only explain
		}
		// One barrier serves the whole fleet.
		if found.Asked, _, err = fleet.AskBarrier(ctx, w.store, pace*4/5); err != nil {
			return pace, err
		}
		s.lastAsked = time.Now()
	}
	w.survey.Store(found)
	for _, a := range s.aggregates {
		if a.isReader.Load() {
			a.prove.Raise()
		}
	}
	return pace, s.retireRemoved(ctx, paths)
}

func (s *surveyor) retireRemoved(ctx context.Context, paths fleet.Paths) error {
	if time.Since(s.inTouchSince) < fleet.SilentAfter {
		return nil
	}
	removed, err := proof.RetireRemoved(ctx, s.worker.store, paths)
	for _, feed := range removed {
		s.worker.opts.Logger.Info().Stringer("feed", feed).Msg("a deploy has removed a feed; invalidating all keys that it fed")
	}
	if store.IsOutage(err) {
		return err
	}
	return nil // the next survey tries again
}

// setPaces has a source vouched for as often as any of its dependents needs.
func (s *surveyor) setPaces(ctx context.Context) error {
	if !slices.ContainsFunc(s.aggregates, func(a *aggregate) bool { return a.dependents != nil }) {
		return nil
	}
	catalog, err := fleet.Catalog(ctx, s.worker.store)
	if err != nil {
		return err
	}
	for _, a := range s.aggregates {
		least, reached := a.def.MaxLag, slices.Clone(a.def.Wiring.Dependents)
		for i := 0; i < len(reached); i++ {
			def := catalog[reached[i]]
			least = min(least, cmp.Or(def.MaxLag, least))
			for _, next := range def.Wiring.Dependents {
				if !slices.Contains(reached, next) {
					reached = append(reached, next)
				}
			}
		}
		a.leastLag.Store(int64(least))
	}
	s.lastPaced = time.Now()
	return nil
}

func (a *aggregate) proofPace() time.Duration {
	return state.Pace(cmp.Or(state.Millis(a.leastLag.Load()), a.def.MaxLag)).Duration()
}

// keepProved vouches for the aggregate while this worker reads its events.
func (a *aggregate) keepProved(ctx context.Context) {
	w := a.worker
	prover := &proof.Prover{Queue: a.queue}
	if a.dependents != nil {
		prover.Upstream = &proof.Upstream{Store: w.store, Dependency: a.asSource, Reach: a.reach}
	}
	for a.prove.Wait(ctx, time.Hour) {
		survey := w.survey.Load()
		if survey == nil || !a.isReader.Load() {
			continue
		}
		if a.mustProveAnew.Swap(false) {
			prover.Reset()
		}
		if err := prover.Prove(ctx, survey, a.proofPace()); err != nil {
			a.recover(ctx, "vouch", err)
			wake.Sleep(ctx, retryAfter)
		}
	}
}
