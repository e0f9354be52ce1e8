//go:build unix

package main

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
)

// catchSignals collects the signals that are meant for the child.
func catchSignals(signals chan<- os.Signal) {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2} {
		if !signal.Ignored(sig) { // as under nohup, which the child then inherits
			signal.Notify(signals, sig)
		}
	}
}

// adopt prepares child, and returns the way to signal it. It gets a process group
// of its own, so that a signal reaches all that it starts, unless it may read the
// terminal: only the foreground group can.
func adopt(child *exec.Cmd) (send func(os.Signal)) {
	interactive := isTerminal(os.Stdin)
	child.SysProcAttr = &syscall.SysProcAttr{Setpgid: !interactive}
	dieWithParent(child.SysProcAttr)
	return func(sig os.Signal) {
		switch {
		case !interactive:
			_ = syscall.Kill(-child.Process.Pid, sig.(syscall.Signal))
		case sig != syscall.SIGINT && sig != syscall.SIGQUIT: // the terminal sent those to both
			_ = child.Process.Signal(sig)
		}
	}
}
