package proof

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
)

// feedPoll is the timer behind the channel on which feeds say that they have passed.
const feedPoll = 200 * time.Millisecond

var errGoneBack = unsettled("Redis has lost the request, as in a failover; try again")

// passFeeds waits for the routes and outboxes that lead to the aggregates.
func (w *run) passFeeds(ctx context.Context, aggregates []string) error {
	late, err := w.firstLate(w.paths, aggregates)
	if late == nil || err != nil {
		return err
	}
	news := wake.NewSignal()
	_, passed := fleet.BarrierChannels(w.store)
	defer w.hub.Listen(passed, func(string) { news.Raise() })()

	w.await("%s", late)
	for began, checked := time.Now(), time.Now(); ; {
		paths, err := fleet.ReadPaths(ctx, w.store, fleet.FeedPasses)
		if err != nil {
			return err
		}
		if hasGoneBack := paths.Asked < w.barrier; hasGoneBack { // so nobody knows of the barrier, and feeds may be missing
			return errGoneBack
		}
		if late, err = w.firstLate(paths, aggregates); late == nil || err != nil {
			return err
		}
		if time.Since(checked) >= feedPoll {
			if err := w.checkAlive(ctx, *late, time.Since(began)); err != nil {
				return err
			}
			checked = time.Now()
		}
		if !news.Wait(ctx, feedPoll) {
			return context.Cause(ctx)
		}
	}
}

// firstLate returns a feed that has yet to pass the barrier, if one has.
func (w *run) firstLate(paths fleet.Paths, aggregates []string) (late *fleet.Dependency, err error) {
	w.blind = nil
	for _, aggregate := range aggregates {
		for _, path := range paths.Reaching(aggregate) {
			switch {
			case path.Kind == fleet.SourceDependency:
			case path.NoEnd:
				return nil, unsettled("%s reads Pub/Sub or another subscriber, which cannot be waited for; use a Redis stream%s", path, retireHint(path.Dependency))
			case path.Pass.Barrier < w.barrier:
				late = cmp.Or(late, &path.Dependency)
			case path.Pass.GapOf(aggregate) != "":
				return nil, unsettled("%s: %s", path, path.Pass.GapOf(aggregate))
			case path.Pass.BlindSpotOf(aggregate) != "" || path.Pass.Doubts[aggregate] != nil:
				w.blind = append(w.blind, aggregate)
			}
		}
	}
	return late, nil
}

func (w *wait) checkAlive(ctx context.Context, feed fleet.Dependency, waited time.Duration) error {
	reports, err := fleet.Feeds(ctx, w.store)
	i := slices.IndexFunc(reports, func(report fleet.Feed) bool { return report.IsOf(feed) })
	switch {
	case err != nil:
		return err
	case i >= 0 && reports[i].IsDown(), i < 0 && waited >= fleet.ReportEvery:
		return unsettled("%s", isDown(feed))
	case i >= 0 && reports[i].Error != "":
		w.await("%s, which reports: %s", feed, reports[i].Error)
	default:
		w.await("%s", feed)
	}
	return nil
}

func isDown(feed fleet.Dependency) string {
	return fmt.Sprintf("%s is down: no process runs it%s", feed, retireHint(feed))
}

func retireHint(feed fleet.Dependency) string {
	return fmt.Sprintf("; if it is gone for good, run `settle retire %s`", feed)
}
