package proof

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// A Survey is what a worker has lately read of the fleet's feeds.
type Survey struct {
	fleet.Paths
	Reports []fleet.Feed // only if one is late, to say why
}

// A Prover vouches for one aggregate: it waits until what its feeds have passed on is marked, and then tells readers so.
type Prover struct {
	Queue *queue.Queue
	// Upstream is set if the aggregate has dependents.
	Upstream *Upstream

	hasRun   bool
	lastRun  time.Time
	ids      []string      // of the paths, at the last run
	oldest   fleet.Barrier // of their passes
	isBehind bool          // the last vouch was old when it was written
}

// Reset makes the next call of Prove start afresh. Call it when another worker may have vouched.
func (p *Prover) Reset() {
	p.hasRun = false
	if p.Upstream != nil {
		p.Upstream.rounds, p.Upstream.waiting = nil, nil
	}
}

// Prove vouches, if there is news and that is due at this pace.
func (p *Prover) Prove(ctx context.Context, survey *Survey, pace time.Duration) error {
	paths, oldest := survey.Feeding(p.Queue.Aggregate), survey.Asked
	ids := make([]string, len(paths))
	for i, path := range paths {
		ids[i], oldest = path.ID(), min(oldest, path.Pass.Barrier)
	}
	isNeeded := len(paths) > 0 || p.Upstream != nil
	hasAdvanced := oldest.Time().Sub(p.oldest.Time()).Duration() >= pace/2 || p.isBehind && oldest != p.oldest
	isDue := isNeeded && (hasAdvanced || time.Since(p.lastRun) >= pace*5/4)
	if isNew := !p.hasRun || !slices.Equal(ids, p.ids); !isNew && !isDue {
		return nil
	}

	reading, err := p.awaitMarks(ctx)
	if err != nil {
		return err
	}
	doubts := survey.doubtsOf(&reading, p.Queue.Aggregate, paths)
	if len(doubts) > 0 || len(reading.Vouch.Doubts) > 0 {
		if err := p.Queue.Vouch(ctx, &reading, doubts); err != nil {
			return err
		}
	}
	whole := state.NewProof(doubts).Whole()
	p.hasRun, p.lastRun, p.ids, p.oldest = !survey.IsRejoining, time.Now(), ids, oldest
	p.isBehind = whole != nil && reading.Now.Sub(whole.AsOf).Duration() > 2*pace
	if p.Upstream == nil {
		return nil
	}
	return p.Upstream.pass(ctx, p.Queue, survey.Asked, &reading, doubts, pace)
}

// awaitMarks returns a reading by which the events that the stream has now have reached their keys.
func (p *Prover) awaitMarks(ctx context.Context) (now store.Reading, err error) {
	var first *store.Reading
	err = wake.Until(ctx, slowestPoll, func() (isDone bool, err error) {
		if now, err = p.Queue.Verify(ctx); err == nil && !now.IsKnown {
			err = queue.ErrUnprepared
		}
		if first == nil {
			first = new(now)
		}
		return now.HasMarked(first), err
	})
	return now, err
}

// doubtsOf returns how far each path has come. One that cannot pass stays where the last vouch had it.
func (s *Survey) doubtsOf(r *store.Reading, aggregate string, paths []fleet.Path) (doubts []state.Doubt) {
	isListed := map[string]bool{}
	for _, path := range paths {
		pass := path.Pass
		whole := state.Doubt{AsOf: min(pass.Barrier.Time(), r.Now), Cause: state.Behind, From: path.String(), Detail: s.whyLate(path)}
		gap, blindSpot := pass.GapOf(aggregate), pass.BlindSpotOf(aggregate)
		switch {
		case gap != "":
			whole.Cause, whole.Detail = state.Gap, path.String()+": "+gap
		case blindSpot != "":
			whole.Cause, whole.Detail = state.Blind, blindSpot
		}
		if path.Kind == fleet.SourceDependency {
			whole.Cause = state.Upstream
		}

		some := slices.Concat(pass.Doubts[aggregate], pass.Doubts[""])
		if hasPassed := pass.Barrier != 0 && gap == "" && blindSpot == ""; !hasPassed {
			whole.AsOf, some = lastOf(r, whole.From)
		}
		for _, doubt := range append([]state.Doubt{whole}, some...) {
			doubt.From, doubt.Detail = whole.From, text.Cut(doubt.Detail, store.MaxErrorLen)
			if text := store.JSON(doubt); !isListed[text] { // two wirings of one feed would double them each time
				doubts, isListed[text] = append(doubts, doubt), true
			}
		}
	}

	// A path that Redis has forgotten for the moment is not gone.
	for _, doubt := range r.Vouch.Doubts {
		if s.IsRejoining && !slices.ContainsFunc(paths, func(path fleet.Path) bool { return path.String() == doubt.From }) {
			doubts = append(doubts, doubt)
		}
	}
	return doubts
}

// lastOf returns how far the last vouch had a feed, and its doubts about some keys.
// A feed that is new to it has shown nothing, but no value is older than the epoch.
func lastOf(r *store.Reading, feed string) (asOf state.Time, some []state.Doubt) {
	for _, doubt := range r.Vouch.Doubts {
		switch {
		case doubt.From != feed:
		case doubt.IsWhole():
			asOf = state.Earliest(asOf, doubt.AsOf)
		default:
			some = append(some, doubt)
		}
	}
	if asOf == 0 {
		asOf = r.End.Epoch
	}
	return asOf, some
}

// whyLate says what to tell an operator, should the path pass no later barrier in time.
func (s *Survey) whyLate(path fleet.Path) string {
	if path.Kind == fleet.SourceDependency {
		return fmt.Sprintf("its source %s is behind, or has no worker; see `settle status`, or if that is gone for good, run `settle purge %[1]s`", path.Name)
	}
	if path.IsSilent {
		return isDown(path.Dependency)
	}
	for _, report := range s.Reports {
		switch {
		case !report.IsOf(path.Dependency):
		case report.Error != "":
			return fmt.Sprintf("%s reports: %s", path, report.Error)
		case report.Lag > 0:
			return fmt.Sprintf("%s has a backlog of %d; this ends once it has drained", path, report.Lag)
		}
	}
	return fmt.Sprintf("%s is slow to answer; see `settle status`", path)
}
