package main

import (
	"fmt"
	"iter"
	"sync"

	"github.com/spf13/cobra"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wire"
)

func newWatchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "watch AGG [KEY]",
		Short: "Print a line for each new version",
		Long: `Follows an aggregate's rebuilds until it is interrupted. With a key it follows
that one, and starts with its present state, built if it has none.`,
		Example: `  settle watch leaderboard
  settle watch leaderboard 42 --values --json`,
		Args:              keyArgs(1),
		ValidArgsFunction: completeAggregates,
	}
	values := cmd.Flags().Bool("values", false, "print each value too")
	asJSON := jsonFlag(cmd)
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		announce := sync.OnceFunc(func() { cmd.PrintErrln("watching", text.Printable(nameOf(args[0], keyOf(args)))) })
		opts := []client.WatchOption{client.OnReady(func(string) { announce() }), client.WithStandings()}
		if *values {
			opts = append(opts, client.WithValues())
		}
		var updates iter.Seq2[client.Update, error]
		if len(args) == 2 {
			updates = conn.client().WatchKeys(cmd.Context(), []client.Ref{{Aggregate: args[0], Key: args[1]}}, opts...)
		} else {
			updates = conn.client().Watch(cmd.Context(), args[0], opts...)
		}
		for update, err := range updates {
			if cmd.Context().Err() != nil {
				break // Ctrl-C is how a watch ends
			}
			if err == nil {
				err = printUpdate(cmd, update, *values && !update.Absent, *asJSON)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmd
}

// printStanding leaves the standard output to versions, which scripts read.
func printStanding(cmd *cobra.Command, u client.Update) {
	name := text.Printable(nameOf(u.Aggregate, u.Key))
	if u.Standing.Doubt == nil {
		cmd.PrintErrln(name, "is proved again")
	} else {
		cmd.PrintErrln(name, "is unproved, since", text.Printable(u.Standing.Doubt.String()))
	}
}

func printUpdate(cmd *cobra.Command, u client.Update, withValue, asJSON bool) error {
	switch {
	case u.Standing != nil:
		printStanding(cmd, u)
		return nil
	case u.Reset && asJSON:
		return printJSON(cmd, map[string]bool{"reset": true})
	case u.Reset:
		return printf(cmd, "reset: some updates were missed\n")
	case asJSON:
		var value wire.Value
		if withValue {
			value = wire.ValueOf(u.ContentType, u.Data)
		}
		return printJSON(cmd, struct {
			event.Notification
			wire.Value
		}{u.Notification, value})
	}
	line := fmt.Sprintf("%s  %s  version=%d events=%d", u.BuiltAt.Format("2006-01-02T15:04:05.000Z07:00"),
		text.Printable(nameOf(u.Aggregate, u.Key)), u.Version, u.Events)
	if u.Reason != "" {
		line += fmt.Sprintf(" reason=%q", u.Reason)
	}
	if u.Absent {
		line += "  absent"
	} else if withValue {
		line += "  " + text.Printable(string(u.Data))
	}
	return printf(cmd, "%s\n", line)
}
