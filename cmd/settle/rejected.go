package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

func newRejectedCommand() *cobra.Command {
	return listing[ops.Rejection]{
		noun:  "rejected events",
		read:  ops.Fleet.Rejected,
		table: rejectedTable,
	}.command(&cobra.Command{
		Use:   "rejected [AGG]",
		Short: "List the events that were refused, with the cause",
		Long: `List the events that were refused, with the cause, newest first.

A rejected event is malformed, or its key does not fit the aggregate, and it
caused no rebuild. Each aggregate keeps about its last thousand.`,
		Example: `  settle rejected
  settle rejected leaderboard --json`,
	})
}

func rejectedTable(rejections []ops.Rejection) table {
	t := newTable("AGGREGATE", "TIME", "SOURCE", "CAUSE", "EVENT")
	for _, r := range rejections {
		t.add(r.Aggregate, r.At.Format(time.RFC3339), r.Source, r.Cause, r.Event)
	}
	return t
}
