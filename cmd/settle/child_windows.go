package main

import (
	"os"
	"os/exec"
	"os/signal"
)

// catchSignals keeps this process alive; the console sends Ctrl-C to the child too.
func catchSignals(signals chan<- os.Signal) { signal.Notify(signals, os.Interrupt) }

// adopt returns the way to signal child. Windows delivers only a kill.
func adopt(child *exec.Cmd) (send func(os.Signal)) {
	return func(sig os.Signal) { _ = child.Process.Signal(sig) }
}
