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
		Long: `A route or an outbox that no process runs shows as down, and fails the settled
reads that it leads to, since changes may be waiting in it. Once it has been taken
out of settle.yaml, this says that none is.`,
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
