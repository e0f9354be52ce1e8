package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

const progressEvery = time.Second

func newPurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge AGG [KEY]",
		Short: "Delete one key's value, or all of an aggregate's",
		Long: `Delete one key's value and pending work or, with no KEY, every key's. A rebuild
that is running can no longer store its result.

The next read of a purged key waits for a rebuild. To rebuild while readers keep
the old values, use "settle emit AGG --all" instead.

With no KEY, and if no live worker handles the aggregate, purge also deletes its
streams, unread events included, and takes it out of "settle status".`,
		Example: `  settle purge profile 42
  settle purge old-report`,
		Args:              keyArgs(1),
		ValidArgsFunction: completeAggregates,
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) (err error) {
		var purged ops.Purged
		if len(args) > 1 {
			purged, err = conn.fleet().Purge(cmd.Context(), args[0], args[1])
		} else {
			purged, err = conn.fleet().PurgeAll(cmd.Context(), args[0], purgeProgress(cmd))
		}
		keys := count(purged.Keys, "key", "keys")
		switch {
		case err != nil && purged.Keys > 0:
			return fmt.Errorf("stopped after %s: %w; run the command again to finish", keys, err)
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, purged)
		case purged.Retired:
			return printf(cmd, "Purged %s of %s. No worker handles it, so its streams are gone too.\n", keys, args[0])
		}
		return printf(cmd, "Purged %s of %s.\n", keys, args[0])
	})
	return cmd
}

// purgeProgress tells standard error of a purge that is not over at once.
func purgeProgress(cmd *cobra.Command) func(keys int) {
	told := time.Now()
	return func(keys int) {
		if time.Since(told) >= progressEvery {
			told = time.Now()
			cmd.PrintErrf("%s so far\n", count(keys, "key", "keys"))
		}
	}
}
