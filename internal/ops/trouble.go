package ops

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

func warningsOf(stats queue.Stats) (warnings []string) {
	if stats.BreakerError != "" {
		warnings = append(warnings, "the breaker is open: most rebuilds fail, so only two a second are tried until one succeeds: "+stats.BreakerError)
	}
	if stats.NoRoom {
		warnings = append(warnings, "Redis is past its maxmemory, so rebuilds that would grow it wait; raise maxmemory, or purge keys")
	}
	if stats.LaggingGroup != "" {
		warnings = append(warnings, fmt.Sprintf("the consumer group %.80q keeps %d notifications, and past %d it misses some; let it catch up, or destroy it",
			stats.LaggingGroup, stats.Notifications, values.MostNotices))
	}
	if stats.HeldFor != "" {
		warnings = append(warnings, fmt.Sprintf("invalidations for %s wait here, since Redis refuses its stream: %s", stats.HeldFor, stats.HeldBecause))
	}
	return warnings
}

// disagreement is usual during a deploy, and a fault if it lasts.
func disagreement(aggregate string, workers []fleet.Worker) []string {
	if split := sides(workers, func(w fleet.Worker) string {
		return w.Aggregates[aggregate].Revision + " " + w.Aggregates[aggregate].Wiring
	}); split != "" {
		return []string{fmt.Sprintf("replicas disagree on its definition (%.300s); values are made good once they agree, so finish the deploy", split)}
	}
	if split := sides(workers, func(w fleet.Worker) string { return w.Aggregates[aggregate].Policy }); split != "" {
		return []string{fmt.Sprintf("replicas disagree on its policy (%.300s); each applies its own, so finish the deploy", split)}
	}
	return nil
}

// sides names the workers that share each view, or is empty if all that have a view agree.
func sides(workers []fleet.Worker, viewOf func(fleet.Worker) string) string {
	byView := map[string][]string{}
	for _, w := range workers {
		if view := viewOf(w); view != "" {
			byView[view] = append(byView[view], w.ID)
		}
	}
	if len(byView) < 2 {
		return ""
	}
	var names []string
	for _, ids := range byView {
		names = append(names, strings.Join(slices.Sorted(slices.Values(ids)), ", "))
	}
	slices.Sort(names)
	return strings.Join(names, " against ")
}

func auditWarning(wrong queue.WrongKey) []string {
	const shownFor = 24 * time.Hour
	if time.Since(wrong.At) > shownFor {
		return nil
	}
	return []string{fmt.Sprintf("an audit found key %q wrong %s ago, so an invalidation is missing: %s", wrong.Key, Brief(time.Since(wrong.At)), wrong.Differs)}
}
