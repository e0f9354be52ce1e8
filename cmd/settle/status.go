package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/admin"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the fleet's aggregates, routes, outboxes and workers",
		Long: `Show the fleet's aggregates, routes, outboxes and workers.

BACKLOG counts the events that no worker has read yet, and PENDING the stale
keys. OLDEST WAIT is the age of the oldest event that no rebuild covers.`,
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

func (c connection) fleet() admin.Fleet { return admin.New(c.store()) }

func formatStatus(status admin.Status) string {
	var sections []string
	for _, t := range []table{aggregateTable(status), errorTable(status), feedTable(status), workerTable(status)} {
		if len(t) > 1 {
			sections = append(sections, t.String())
		}
	}
	if len(status.Workers) == 0 {
		sections = append(sections, fmt.Sprintf("No worker is running in the namespace %q.\n", status.Namespace))
	}
	return strings.Join(sections, "\n")
}

func aggregateTable(status admin.Status) table {
	t := newTable("AGGREGATE", "STATE", "KEYS", "BACKLOG", "PENDING", "RUNNING", "FAILING", "OLDEST WAIT", "EVENTS", "REBUILDS", "REJECTED")
	for _, a := range status.Aggregates {
		t.add(a.Name, health(a), a.Keys, a.Backlog, a.Pending, a.Running, a.Failing,
			waitCell(a.OldestWait.Duration()), a.EventsTotal, a.RebuildsTotal, a.Rejected)
	}
	return t
}

// health names what an operator should look at first, as the dashboard does.
func health(a admin.Aggregate) string {
	switch {
	case a.Error != "":
		return "unreadable"
	case a.Workers == 0:
		return "no worker"
	case a.Paused:
		return "paused"
	case a.Failing > 0:
		return "failing"
	case a.Backlog+a.Pending+a.Running > 0:
		return "working"
	}
	return "settled"
}

func errorTable(status admin.Status) table {
	t := newTable("AGGREGATE", "LAST ERROR")
	for _, a := range status.Aggregates {
		if message := cmp.Or(a.Error, a.LastError); message != "" {
			t.add(a.Name, message)
		}
	}
	return t
}

func feedTable(status admin.Status) table {
	t := newTable("KIND", "NAME", "LAG", "OLDEST WAIT", "ERROR")
	add := func(kind string, feeds []admin.Feed) {
		for _, f := range feeds {
			t.add(kind, f.Name, f.Lag, waitCell(f.OldestWait.Duration()), cmp.Or(f.Error, "-"))
		}
	}
	add("route", status.Routes)
	add("outbox", status.Outboxes)
	return t
}

func workerTable(status admin.Status) table {
	t := newTable("WORKER", "HOST", "PID", "UP", "SLOTS", "AGGREGATES")
	for _, w := range status.Workers {
		t.add(w.ID, w.Host, w.PID, waitCell(w.SeenAt.Sub(w.StartedAt)), w.Slots, len(w.Aggregates))
	}
	return t
}
