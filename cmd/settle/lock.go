package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/settle/settle/lockmgr"
)

// exitLock is EX_TEMPFAIL of sysexits.h: try again later.
const exitLock = 75

func newLockCommand() *cobra.Command {
	var wait, killAfter time.Duration
	cmd := &cobra.Command{
		Use:   "lock NAME [--wait D] -- CMD [ARG...]",
		Short: "Run a command under a lock",
		Long: `Runs CMD while holding the lock NAME, which all hosts that use this Redis share.
SETTLE_FENCE holds the fencing token, which is higher at each acquisition.

Signals and the exit code pass through. The lease (SETTLE_LEASE) is renewed while
CMD runs. If it is lost, CMD gets SIGTERM and then SIGKILL. The exit code is 75
if the lock was busy or lost.`,
		Example: "  settle lock migrations --wait 5m -- ./migrate up",
		Args: func(cmd *cobra.Command, args []string) error {
			if cmd.ArgsLenAtDash() != 1 || len(args) < 2 {
				return errors.New("give the lock's name, then --, then the command")
			}
			if wait < 0 || killAfter < 0 {
				return errors.New("--wait and --kill-after cannot be negative")
			}
			return nil
		},
		DisableFlagsInUseLine: true,
	}
	cmd.Flags().DurationVar(&wait, "wait", 0, "how long to wait for the lock (default: try once)")
	cmd.Flags().DurationVar(&killAfter, "kill-after", 2*time.Second, "the time from SIGTERM to SIGKILL when the lease is lost")
	cmd.RunE = connected(func(cmd *cobra.Command, args []string, conn connection) error {
		// A signal ends the wait. After that it is the command's, and the lease goes on.
		ctx, cancel := context.WithCancel(context.WithoutCancel(cmd.Context()))
		defer cancel()
		stopListening := context.AfterFunc(cmd.Context(), cancel)

		signals := make(chan os.Signal, 8)
		defer signal.Stop(signals)

		var result error
		locks := lockmgr.New(conn.rdb, lockmgr.Namespace(conn.env.Namespace))
		err := locks.Do(ctx, args[0], func(held context.Context, fence int64) error {
			catchSignals(signals)
			if !stopListening() {
				return cmd.Context().Err()
			}
			env := append(os.Environ(), "SETTLE_FENCE="+strconv.FormatInt(fence, 10))
			result = runChild(held, args[1:], env, signals, killAfter)
			return nil
		}, lockmgr.Wait(wait), lockmgr.Lease(conn.env.Lease))

		switch {
		case errors.Is(err, lockmgr.ErrBusy):
			return exitError{exitLock, fmt.Errorf("lock %q is busy; --wait says how long to wait for it", args[0])}
		case errors.Is(err, lockmgr.ErrLost):
			return exitError{exitLock, fmt.Errorf("lost the lock %q while the command ran", args[0])}
		case err != nil:
			return err
		}
		return result
	})
	return cmd
}
