package main

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys AGG [--prefix P]",
		Short: "List stored keys with their state",
		Long:  `List a page of the keys that have a value or are being built, in order. It starts no rebuild.`,
		Example: `  settle keys report --prefix acme/
  settle keys report --after acme/99 --limit 1000 --json`,
		Args: cobra.MatchAll(cobra.ExactArgs(1), keyArgs(1)), ValidArgsFunction: completeAggregates,
	}
	prefix := cmd.Flags().String("prefix", "", "only the keys that begin with this")
	after := cmd.Flags().String("after", "", "begin past this `key`, the last of the page before")
	limit, asJSON := cmd.Flags().Int("limit", 100, "the most keys to list, up to 1000"), jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		if !cmd.Flags().Changed("after") {
			after = nil
		}
		page, err := conn.fleet().Keys(cmd.Context(), args[0], *prefix, after, *limit)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, page)
		case len(page.Keys) == 0:
			return printf(cmd, "No such key is stored.\n")
		}
		err = printf(cmd, "%s", keyTable(page.Keys))
		if page.More {
			cmd.PrintErrf("There are more; add --after %q\n", page.Keys[len(page.Keys)-1].Key)
		}
		return err
	})
	return cmd
}

func keyTable(keys []ops.Inspection) table {
	t := newTable("KEY", "STATE", "STALE", "BUILT", "EXPIRES")
	for _, in := range keys {
		moment := func(at time.Time) string {
			if at.IsZero() {
				return "-"
			}
			return relative(at, in.Now)
		}
		t.add(keyCell(in.Key), in.State, in.Stale, moment(in.BuiltAt), moment(in.ExpiresAt))
	}
	return t
}
