package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "settle",
		Short: "Keep expensive aggregates fresh",
		Long: `Settle keeps expensive aggregates fresh. It follows a query or an endpoint, or an app
says that something changed. A fleet of workers waits for the burst to settle,
rebuilds the value once, stores it in Redis and tells every subscriber.

Commands find Redis through SETTLE_REDIS_URL (default redis://127.0.0.1:6379).`,
		Example: `  settle demo
  settle run --config settle.yaml
  settle emit leaderboard 42 --wait && settle get leaderboard 42`,
		Version:       readBuild().Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newDemoCommand(), newRunCommand(), newCheckCommand(), newExplainCommand(), newTryCommand(),
		newEmitCommand(), newGetCommand(), newWatchCommand(), newWaitCommand(), newLockCommand(),
		newStatusCommand(), newInspectCommand(), newKeysCommand(), newFailingCommand(), newRejectedCommand(), newAuditCommand(),
		newPauseCommand(), newResumeCommand(), newPurgeCommand(), newRetireCommand(),
		newInstallCommand(), newUninstallCommand(), newOutboxCommand(),
		newVersionCommand(),
	)
	addCompletionCommand(root)
	return root
}

// addCompletionCommand adds cobra's own, which lacks an example and would print
// its help, and succeed, for a shell that it does not know.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.Example = "  source <(settle completion bash)"
			cmd.RunE = func(*cobra.Command, []string) error { return usagef("name a shell: bash, zsh, fish or powershell") }
		}
	}
}

// Exit codes.
const (
	exitFailure = 1
	exitUsage   = 2
)

// An exitError ends the process with a code of its own. With no err, nothing is printed.
type exitError struct {
	code int
	err  error
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }
func (e exitError) Unwrap() error { return e.err }

// usagef refuses the way in which a command was called.
func usagef(format string, args ...any) error {
	return exitError{exitUsage, fmt.Errorf(format, args...)}
}

// execute runs the command that the arguments name, and returns the exit code.
func execute(ctx context.Context, root *cobra.Command) int {
	// Cobra's own errors have no type. They are those from before the command ran.
	code := exitUsage
	for commands := []*cobra.Command{root}; len(commands) > 0; commands = slices.Concat(commands[1:], commands[0].Commands()) {
		if run := commands[0].RunE; run != nil {
			commands[0].RunE = func(cmd *cobra.Command, args []string) error {
				code = exitFailure
				return run(cmd, args)
			}
		}
	}

	cmd, err := root.ExecuteContextC(ctx)
	if exit, ok := errors.AsType[exitError](err); ok {
		code, err = exit.code, exit.err
	} else if err == nil {
		return 0
	}
	if err != nil {
		printError(cmd, err)
		if code == exitUsage {
			cmd.PrintErrf("Usage: %s\nRun '%s --help' for more.\n", cmd.UseLine(), cmd.CommandPath())
		}
	}
	return code
}
