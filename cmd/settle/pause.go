package main

import "github.com/spf13/cobra"

func newPauseCommand() *cobra.Command {
	return pausing(true, &cobra.Command{
		Use:   "pause AGG",
		Short: "Stop an aggregate's rebuilds, fleet-wide",
		Long: `Stop an aggregate's rebuilds, fleet-wide, until "settle resume".

Rebuilds that are running finish. Events are still read and folded, so nothing
is lost. Readers get the old values, marked stale; a read of a key that has no
value waits, and times out. The pause outlasts restarts of the workers.`,
		Example: "  settle pause report && ./migrate && settle resume report",
	})
}

func newResumeCommand() *cobra.Command {
	return pausing(false, &cobra.Command{
		Use:     "resume AGG",
		Short:   "Let a paused aggregate's rebuilds start again",
		Long:    "Let a paused aggregate's rebuilds start again. Each key that changed meanwhile is\nrebuilt once.",
		Example: "  settle resume report",
	})
}

type pauseResult struct {
	Aggregate string `json:"aggregate"`
	Paused    bool   `json:"paused"`
	Changed   bool   `json:"changed"`
}

// pausing completes cmd, which has its texts.
func pausing(paused bool, cmd *cobra.Command) *cobra.Command {
	asJSON := jsonFlag(cmd)
	cmd.Args, cmd.ValidArgsFunction = cobra.MatchAll(cobra.ExactArgs(1), keyArgs(1)), completeAggregates
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		changed, err := conn.fleet().SetPaused(cmd.Context(), args[0], paused)
		switch {
		case err != nil:
			return err
		case *asJSON:
			return printJSON(cmd, pauseResult{args[0], paused, changed})
		case paused && changed:
			return printf(cmd, "Paused %s.\n", args[0])
		case paused:
			return printf(cmd, "%s was already paused.\n", args[0])
		case changed:
			return printf(cmd, "Resumed %s.\n", args[0])
		}
		return printf(cmd, "%s was not paused.\n", args[0])
	})
	return cmd
}
