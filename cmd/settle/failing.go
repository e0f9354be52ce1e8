package main

import (
	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

func newFailingCommand() *cobra.Command {
	return listing[ops.Inspection]{
		noun:  "failing keys",
		read:  ops.Fleet.Failing,
		table: failingTable,
	}.command(&cobra.Command{
		Use:   "failing [AGG]",
		Short: "List the keys whose last rebuild failed",
		Long: `List the keys whose last rebuild failed, with the error, the latest failure first.

Readers still get each key's old value. Once the cause is mended,
"settle emit AGG KEY --now" rebuilds a key without waiting for its retry.`,
		Example: `  settle failing
  settle failing report --json | jq -r '.[].key' | settle emit report - --now`,
	})
}

func failingTable(keys []ops.Inspection) table {
	t := newTable("AGGREGATE", "KEY", "STATE", "FAILURES", "FAILED", "RETRY", "ERROR")
	for _, k := range keys {
		retry := "-"
		if k.State == ops.Retrying {
			retry = relative(k.Until, k.Now)
		}
		t.add(k.Aggregate, keyCell(k.Key), k.State, k.Failures, relative(k.FailedAt, k.Now), retry, k.Error)
	}
	return t
}
