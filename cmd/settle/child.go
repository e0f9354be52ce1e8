package main

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

// Exit codes, as shells have them.
const (
	exitCannotRun = 126
	exitNotFound  = 127
	exitSignalled = 128 // plus the signal's number
)

// runChild runs argv on this process's standard streams, passes signals on to
// it, and stops it when ctx ends. Its error is an exitError.
func runChild(ctx context.Context, argv, env []string, signals <-chan os.Signal, killAfter time.Duration) error {
	// Linux ties the child's life to the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	child := exec.Command(argv[0], argv[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	send := adopt(child)
	if err := child.Start(); errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{exitNotFound, err}
	} else if err != nil {
		return exitError{exitCannotRun, err}
	}
	exited := make(chan error, 1)
	go func() { exited <- child.Wait() }()

	var kill <-chan time.Time
	for stop := ctx.Done(); ; {
		select {
		case sig := <-signals:
			send(sig)
		case <-stop:
			send(syscall.SIGTERM)
			stop, kill = nil, time.After(killAfter)
		case <-kill:
			send(os.Kill)
		case err := <-exited:
			if stop == nil {
				send(os.Kill) // whatever it left behind
			}
			return exitOf(err)
		}
	}
}

func exitOf(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status, ok := exit.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		return exitError{code: exitSignalled + int(status.Signal())}
	}
	return exitError{code: exit.ExitCode()}
}
