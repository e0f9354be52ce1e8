package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

func newInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "inspect AGG [KEY]",
		Short: "Say why a key's value is old, and until when",
		Long: `Say why a key's value is old, and until when. It starts no rebuild.

  fresh       the value covers every event that workers have read
  unproved    no event waits, but Settle cannot show that none is missing
  overdue     its refresh is due, and has not started
  missing     there is no value, and none is on the way
  debouncing  the burst has not settled yet
  cooldown    the last rebuild was too recent
  capped      due, but held back by the concurrency cap or for want of a slot
  running     a worker is rebuilding it
  retrying    the last rebuild failed, and the next waits for its delay
  dormant     stale, and not rebuilt until someone reads it
  parked      the last rebuild failed for good; a new event starts another
  paused      the aggregate is paused
  no_worker   no live worker handles the aggregate`,
		Example: `  settle inspect leaderboard 42
  settle inspect leaderboard 42 --json | jq -r .state`,
		Args:              keyArgs(1),
		ValidArgsFunction: completeAggregates,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		found, err := conn.fleet().Inspect(cmd.Context(), args[0], keyOf(args))
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(cmd, found)
		}
		return printf(cmd, "%s", inspectionTable(found))
	})
	return cmd
}

func inspectionTable(in ops.Inspection) (t table) {
	fact := func(name string, value any) {
		if cell := fmt.Sprint(value); cell != "" && value != 0 && value != int64(0) {
			t.add(name, cell)
		}
	}
	moment := func(name string, at time.Time) {
		if !at.IsZero() {
			t.add(name, fmt.Sprintf("%s (%s)", at.Format(time.RFC3339), relative(at, in.Now)))
		}
	}
	fact("aggregate", in.Aggregate)
	fact("key", keyCell(in.Key))
	fact("state", in.State)
	fact("why", in.Detail)
	if !in.Until.IsZero() {
		t.add("until", fmt.Sprintf("%s (%s), when %s", in.Until.Format(time.RFC3339), relative(in.Until, in.Now), in.UntilWhat))
	}
	fact("capped by", in.CappedBy)
	fact("lane", in.Lane)
	fact("worker", in.Worker)
	moment("stale since", in.StaleSince)
	if in.Unproved != nil {
		moment("unproved since", in.Unproved.Since)
	}
	moment("as of", in.AsOf)
	fact("events", in.Events)
	fact("reason", in.Reason)
	fact("failures", in.Failures)
	moment("failed", in.FailedAt)
	fact("error", in.Error)
	fact("version", in.Version)
	moment("built", in.BuiltAt)
	moment("refresh due", in.RefreshAt)
	moment("expires", in.ExpiresAt)
	fact("tags", strings.Join(in.Tags, " "))
	for _, statement := range in.Statements {
		fact("statement", statement)
	}
	return t
}

// relative returns "in 2s" or "2s ago".
func relative(at, now time.Time) string {
	if at.After(now) {
		return "in " + ops.Brief(at.Sub(now))
	}
	return ops.Brief(now.Sub(at)) + " ago"
}
