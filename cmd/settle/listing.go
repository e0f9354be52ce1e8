package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/ops"
)

// A listing prints the newest items of one aggregate, or of each.
type listing[T any] struct {
	noun  string
	read  func(f ops.Fleet, ctx context.Context, aggregate string, limit int) (ops.Page[T], error)
	table func([]T) table
}

// command completes cmd, which has its texts.
func (l listing[T]) command(cmd *cobra.Command) *cobra.Command {
	asJSON := jsonFlag(cmd)
	limit := cmd.Flags().IntP("limit", "n", ops.DefaultLimit, "the most to list for each aggregate, up to 1000")
	cmd.Args = cobra.MatchAll(cobra.MaximumNArgs(1), keyArgs(0), func(*cobra.Command, []string) error { return ops.CheckLimit(*limit) })
	cmd.ValidArgsFunction = completeAggregates
	cmd.RunE = connected(func(cmd *cobra.Command, aggregates []string, conn connection) (err error) {
		if len(aggregates) == 0 {
			if aggregates, err = conn.fleet().Aggregates(cmd.Context()); err != nil {
				return err
			}
		}
		items := []T{}
		for _, aggregate := range aggregates {
			page, err := l.read(conn.fleet(), cmd.Context(), aggregate, *limit)
			if err != nil {
				return err
			}
			if page.Total > int64(len(page.Items)) {
				warnf(cmd, "%s has %d %s; --limit lists the latest %d", aggregate, page.Total, l.noun, len(page.Items))
			}
			items = append(items, page.Items...)
		}
		switch {
		case *asJSON:
			return printJSON(cmd, items)
		case len(items) == 0:
			return printf(cmd, "No %s.\n", l.noun)
		}
		return printf(cmd, "%s", l.table(items))
	})
	return cmd
}
