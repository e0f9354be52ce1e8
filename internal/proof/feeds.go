package proof

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
)

// feedPoll is the timer behind the channel on which feeds say that they have passed.
const feedPoll = 200 * time.Millisecond

// passFeeds waits for the routes and outboxes that lead to the path.
func (w *wait) passFeeds(ctx context.Context, path []string) error {
	feeds := slices.DeleteFunc(slices.Clone(w.dependencies), func(dependency fleet.Dependency) bool {
		return dependency.Kind == fleet.SourceDependency || !slices.ContainsFunc(path, dependency.Reaches)
	})
	for _, feed := range feeds {
		if feed.NoEnd {
			return unsettled("%s reads Pub/Sub or another subscriber, which cannot be waited for; use a Redis stream%s", feed, retireHint(feed))
		}
	}
	if len(feeds) == 0 {
		return nil
	}

	news := wake.NewSignal()
	_, passed := fleet.BarrierChannels(w.store)
	defer w.hub.Listen(passed, func(string) { news.Raise() })()
	w.await("%s", feeds[0])
	for began, checked := time.Now(), time.Now(); ; {
		late, err := w.firstLate(ctx, feeds, path)
		if late == nil || err != nil {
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
func (w *wait) firstLate(ctx context.Context, feeds []fleet.Dependency, path []string) (*fleet.Dependency, error) {
	_, passes, err := fleet.Barrier(ctx, w.store, feeds...)
	for i, pass := range passes {
		if pass.Barrier < w.number {
			return &feeds[i], nil
		}
		for aggregate, cause := range pass.Except {
			if aggregate == "" || slices.Contains(path, aggregate) {
				return nil, unsettled("%s: %s", feeds[i], cause)
			}
		}
	}
	return nil, err
}

func (w *wait) checkAlive(ctx context.Context, feed fleet.Dependency, waited time.Duration) error {
	reports, err := fleet.Feeds(ctx, w.store)
	i := slices.IndexFunc(reports, func(report fleet.Feed) bool { return report.IsOf(feed) })
	switch {
	case err != nil:
		return err
	case i >= 0 && reports[i].IsDown(), i < 0 && waited >= fleet.ReportEvery:
		return unsettled("%s is down: no process runs it%s", feed, retireHint(feed))
	case i >= 0 && reports[i].Error != "":
		w.await("%s, which reports: %s", feed, reports[i].Error)
	default:
		w.await("%s", feed)
	}
	return nil
}

func retireHint(feed fleet.Dependency) string {
	return fmt.Sprintf("; if it is gone for good, run `settle retire %s`", feed)
}
