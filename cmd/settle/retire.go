package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store/fleet"
)

func newRetireCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "retire route|outbox NAME",
		Short: "Forget a route or an outbox that is gone for good",
		Long: `A route or an outbox that no process runs shows as down, since changes may be
waiting in it. The values that it feeds are unproved, and their settled reads fail.
This forgets it, and invalidates them. A deploy that takes a feed out of a
settle.yaml with its aggregates in it does the same by itself.`,
		Example: `  settle retire route orders-5f1c09aa
  settle retire outbox main`,
		Args: cobra.MatchAll(cobra.ExactArgs(2), func(_ *cobra.Command, args []string) error {
			if args[0] != fleet.RouteDependency && args[0] != fleet.OutboxDependency {
				return errors.New("the first argument is route or outbox; an aggregate is retired by `settle purge`")
			}
			return nil
		}),
		RunE: connected(func(cmd *cobra.Command, args []string, conn connection) error {
			if err := conn.fleet().Retire(cmd.Context(), args[0], args[1]); err != nil {
				return err
			}
			return printf(cmd, "Retired %s %s.\n", args[0], text.Printable(args[1]))
		}),
	}
}
