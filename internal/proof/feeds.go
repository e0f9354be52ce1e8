package proof

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
)

// feedPoll is the timer behind the channel on which feeds say that they have passed.
const feedPoll = 200 * time.Millisecond

// passFeeds waits for the routes and outboxes that lead to the path.
func (w *wait) passFeeds(ctx context.Context, path []string) error {
	feeds := slices.DeleteFunc(slices.Clone(w.leads), func(lead store.Lead) bool {
		return lead.Kind == store.SourceLead || !slices.ContainsFunc(path, lead.Reaches)
	})
	for _, feed := range feeds {
		if feed.NoEnd {
			return unsettled("%s reads Pub/Sub or another subscriber, which cannot be waited for; use a Redis stream%s", feed, retireHint(feed))
		}
	}
	if err := w.checkUnknownFeeds(ctx); err != nil || len(feeds) == 0 {
		return err
	}

	news := wake.NewSignal()
	_, passed := w.store.BarrierChannels()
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

// checkUnknownFeeds finds one of the first release, which leaves no lead and answers no barrier.
func (w *wait) checkUnknownFeeds(ctx context.Context) error {
	reports, err := w.store.Feeds(ctx)
	for _, report := range reports {
		if !report.IsDown() && !report.Answers {
			return unsettled("%s %s runs on an earlier release, which cannot say when it has caught up; upgrade it", report.Kind, report.Name)
		}
	}
	return err
}

// firstLate returns a feed that has yet to pass the barrier, if one has.
func (w *wait) firstLate(ctx context.Context, feeds []store.Lead, path []string) (*store.Lead, error) {
	_, passes, err := w.store.Barrier(ctx, feeds...)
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

func (w *wait) checkAlive(ctx context.Context, feed store.Lead, waited time.Duration) error {
	reports, err := w.store.Feeds(ctx)
	i := slices.IndexFunc(reports, func(report store.Feed) bool { return report.IsOf(feed) })
	switch {
	case err != nil:
		return err
	case i >= 0 && reports[i].IsDown(), i < 0 && waited >= store.ReportEvery:
		return unsettled("%s is down: no process runs it%s", feed, retireHint(feed))
	case i >= 0 && reports[i].Error != "":
		w.await("%s, which reports: %s", feed, reports[i].Error)
	default:
		w.await("%s", feed)
	}
	return nil
}

func retireHint(feed store.Lead) string {
	return fmt.Sprintf("; if it is gone for good, run `settle retire %s`", feed)
}
