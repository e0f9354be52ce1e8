package main

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the fleet's aggregates, routes, outboxes and workers",
		Long: `Show the fleet's aggregates, routes, outboxes and workers.

What needs attention comes first. BACKLOG counts the events that no worker has
read yet, and PENDING the stale keys. OLDEST WAIT is the age of the oldest event
that no rebuild covers. UNPROVED lists the aggregates whose values read as stale
for want of proof. NOT RETRIED lists failed rebuilds that no event asked for.
CHANGED NOTHING is about the rebuilds of the last hour or two.`,
		Example: `  settle status
  settle status --json | jq '.aggregates[] | select(.oldest_wait_seconds > 60)'`,
		Args: cobra.NoArgs,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, _ []string, conn connection) error {
		status, err := conn.fleet().Status(cmd.Context())
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, status)
		}
		return printf(cmd, "%s", formatStatus(status))
	})
	return cmd
}

func (c connection) fleet() ops.Fleet { return ops.New(c.store()) }

func formatStatus(status ops.Status) string {
	var sections []string
	for _, t := range []table{
		attentionTable(status), aggregateTable(status), unprovedTable(status), errorTable(status), warningTable(status), unretriedTable(status),
		laneTable(status), wasteTable(status), auditTable(status), feedTable(status), slotTable(status), workerTable(status), lostTable(status),
	} {
		if len(t) > 1 {
			sections = append(sections, t.String())
		}
	}
	if len(status.Workers) == 0 && !status.ReadOnly {
		sections = append(sections, fmt.Sprintf("No worker is running in the namespace %q.\n", status.Namespace))
	}
	return strings.Join(sections, "\n")
}

func aggregateTable(status ops.Status) table {
	t := newTable("AGGREGATE", "STATE", "KEYS", "BACKLOG", "PENDING", "RUNNING", "FAILING", "OLDEST WAIT", "EVENTS", "REBUILDS", "REJECTED")
	for _, a := range slices.Concat(troubleFirst(status.Aggregates)) {
		if a.Health == ops.HealthUnreadable {
			t.add(a.Name, a.Health, "?", "?", "?", "?", "?", "?", "?", "?", "?")
			continue
		}
		t.add(a.Name, strings.ReplaceAll(string(a.Health), "_", " "), a.Keys, a.Backlog, a.Pending, a.Running, a.Failing,
			waitCell(a.OldestWait.Duration()), a.EventsTotal, a.RebuildsTotal, a.Rejected)
	}
	return t
}

// troubleFirst keeps the order of names within the troubled and within the rest.
func troubleFirst(aggregates []ops.Aggregate) (troubled, well []ops.Aggregate) {
	for _, a := range aggregates {
		if a.Health.NeedsAttention() {
			troubled = append(troubled, a)
		} else {
			well = append(well, a)
		}
	}
	return troubled, well
}

// attentionTable has what the dashboard shows above all else.
func attentionTable(status ops.Status) table {
	t := newTable("NEEDS ATTENTION")
	for _, warning := range status.Warnings {
		t.add(warning)
	}
	for kind, f := range feedsOf(status) {
		if isOnlyGaps := slices.Contains(f.Gaps, strings.Split(f.Error, "\n")[0]); f.Error != "" && !isOnlyGaps {
			t.add(fmt.Sprintf("%s %s: %s", kind, f.Name, f.Error))
		}
		for _, gap := range f.Gaps {
			t.add(fmt.Sprintf("%s %s can miss changes: %s", kind, f.Name, gap))
		}
		for _, warning := range f.Warnings {
			t.add(fmt.Sprintf("%s %s: %s", kind, f.Name, warning))
		}
	}
	if troubled, _ := troubleFirst(status.Aggregates); len(troubled) > 0 {
		t.add(fmt.Sprintf("%d of %s, listed first", len(troubled), count(len(status.Aggregates), "aggregate", "aggregates")))
	}
	return t
}

func unprovedTable(status ops.Status) table {
	t := newTable("UNPROVED", "KEYS", "FOR", "WHY")
	for _, a := range status.Aggregates {
		if u := a.Unproved; u != nil {
			keys, age := "all", "unknown"
			if u.Keys > 0 {
				keys = strconv.Itoa(u.Keys)
			}
			if !u.Since.IsZero() {
				age = ops.Brief(u.Seconds.Duration())
			}
			t.add(a.Name, keys, age, u.Reason)
		}
	}
	return t
}

func unretriedTable(status ops.Status) table {
	t := newTable("AGGREGATE", "NOT RETRIED", "FAILED", "ERROR")
	for _, a := range status.Aggregates {
		for _, failure := range a.Unretried {
			t.add(a.Name, keyCell(failure.Key), failure.FailedAt.Format(time.RFC3339), failure.Error)
		}
	}
	return t
}

func laneTable(status ops.Status) table {
	t := newTable("DUE BY LANE", "AWAITED", "EVENTS", "RETRIES", "BULK", "TENANTS")
	for _, a := range status.Aggregates {
		if lanes := a.Lanes; lanes != (ops.Lanes{}) {
			t.add(a.Name, lanes.Awaited, lanes.Events, lanes.Retries, lanes.Bulk, lanes.Tenants)
		}
	}
	return t
}

func wasteTable(status ops.Status) table {
	t := newTable("AGGREGATE", "CHANGED NOTHING", "MOSTLY AFTER")
	for _, a := range status.Aggregates {
		if w := a.Waste; w != nil {
			t.add(a.Name, fmt.Sprintf("%.0f%% of %d", 100*w.Share(), w.Rebuilds), fmt.Sprintf("%s (%d)", w.Cause, w.ByCause))
		}
	}
	return t
}

func errorTable(status ops.Status) table {
	t := newTable("AGGREGATE", "LAST ERROR")
	for _, a := range status.Aggregates {
		if message := cmp.Or(a.Error, a.LastError); message != "" {
			t.add(a.Name, message)
		}
	}
	return t
}

func warningTable(status ops.Status) table {
	t := newTable("AGGREGATE", "WARNING")
	for _, a := range status.Aggregates {
		for _, warning := range a.Warnings {
			t.add(a.Name, warning)
		}
	}
	return t
}

func auditTable(status ops.Status) table {
	t := newTable("AUDITED", "RIGHT", "WRONG", "UNSTABLE", "FAILED", "SKIPPED")
	for _, a := range status.Aggregates {
		if a.Audit != nil {
			results := a.Audit.Results
			t.add(a.Name, results["right"], results["wrong"], results["unstable"], results["failed"], results["skipped"])
		}
	}
	return t
}

// feedsOf yields each route and outbox, after its kind.
func feedsOf(status ops.Status) iter.Seq2[string, ops.Feed] {
	return func(yield func(string, ops.Feed) bool) {
		for i, feed := range slices.Concat(status.Routes, status.Outboxes) {
			kind := "route"
			if i >= len(status.Routes) {
				kind = "outbox"
			}
			if !yield(kind, feed) {
				return
			}
		}
	}
}

func feedTable(status ops.Status) table {
	t := newTable("KIND", "NAME", "LAG", "OLDEST WAIT", "ERROR")
	for kind, f := range feedsOf(status) {
		if f.LagUnknown { // an old zero would read as good news
			t.add(kind, f.Name, "unknown", "unknown", f.Error)
		} else {
			t.add(kind, f.Name, f.Lag, waitCell(f.OldestWait.Duration()), cmp.Or(f.Error, "-"))
		}
	}
	return t
}

func slotTable(status ops.Status) table {
	t := newTable("SLOT", "OUTBOX", "UNREAD", "LOG HELD")
	for _, f := range status.Outboxes {
		if f.Slot != nil {
			t.add(f.Slot.Name, f.Name, humanize.SIWithDigits(float64(f.Slot.Lag), 1, "B"), humanize.SIWithDigits(float64(f.Slot.Held), 1, "B"))
		}
	}
	return t
}

func lostTable(status ops.Status) table {
	t := newTable("LOST WORKER", "HOST", "PID", "LAST HEARD")
	for _, w := range status.LostWorkers {
		t.add(w.ID, w.Host, w.PID, w.SeenAt.Format(time.RFC3339))
	}
	return t
}

func workerTable(status ops.Status) table {
	t := newTable("WORKER", "HOST", "PID", "UP", "SLOTS", "AGGREGATES")
	for _, w := range status.Workers {
		up := waitCell(w.SeenAt.Sub(w.StartedAt))
		if status.ReadOnly {
			up = "unknown"
		}
		t.add(w.ID, w.Host, w.PID, up, w.Slots, len(w.Aggregates))
	}
	return t
}
