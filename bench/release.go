package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/settle/settle/bench/system"
)

const (
	// releaseCommit is the latest release, which the checkout is held to unless -against names another.
	releaseCommit = "f196434c076219a64d67eebbbd474ab3611b920f"
	settleModule  = "github.com/settle/settle"
)

func isRelease(s *system.System) bool { return s.Kind == system.Released }

// prepareRelease builds the release in dir, if it is to run. Where the git history
// lacks it, as in a shallow clone or an archive, the other systems run without it.
func (o *options) prepareRelease(ctx context.Context, dir string, progress io.Writer) (err error) {
	if !slices.ContainsFunc(o.chosen(), isRelease) {
		return nil
	}
	commit, err := findCommit(ctx, o.against)
	if err != nil && o.against != releaseCommit {
		return err
	} else if err != nil {
		fmt.Fprintf(progress, "bench: leaving out the release and its targets: %v\n", err)
		o.systems = slices.DeleteFunc(slices.Clone(o.systems), isRelease)
		if len(o.chosen()) == 0 {
			return errNothingToRun
		}
		return nil
	}
	o.against = commit
	o.releaseProgram, err = buildRelease(ctx, dir, commit)
	return err
}

// findCommit returns the full hash of a commit, a tag or a branch.
func findCommit(ctx context.Context, name string) (string, error) {
	hash, err := exec.CommandContext(ctx, "git", "rev-parse", "--verify", "--end-of-options", name+"^{commit}").Output()
	if err != nil {
		return "", fmt.Errorf("git cannot find commit %q; it needs a clone with the whole history", name)
	}
	return strings.TrimSpace(string(hash)), nil
}

// buildRelease compiles this program again, against the released Settle. The
// harness and the libraries stay the checkout's, so that only Settle differs.
func buildRelease(ctx context.Context, dir, commit string) (program string, err error) {
	source, err := releaseSource(ctx, commit)
	if err != nil {
		return "", err
	}
	program, modfile := filepath.Join(dir, "bench"), filepath.Join(dir, "go.mod")
	build := []string{"go", "build", "-modfile", modfile, "-mod=mod", "-buildvcs=false", "-o", program}
	if builtWithRace() {
		build = append(build, "-race")
	}
	return program, runSteps(ctx,
		[]string{"cp", "go.mod", "go.sum", dir},
		[]string{"go", "mod", "edit", "-replace", settleModule + "=" + source, modfile},
		build)
}

// releaseSource unpacks the release once, in the user's cache. Go's build cache
// goes by a package's path, so a new folder would be compiled again on every run.
func releaseSource(ctx context.Context, commit string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "settle-bench")
	source := filepath.Join(cache, commit)
	if _, err := os.Stat(source); err == nil {
		return source, nil
	}
	if err := os.MkdirAll(cache, 0o755); err != nil {
		return "", err
	}
	// It is unpacked to one side, so that an interrupted run leaves no half of it.
	scratch, err := os.MkdirTemp(cache, "unpacking-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	archive := filepath.Join(scratch, "settle.tar")
	err = runSteps(ctx,
		[]string{"git", "-C", "..", "archive", "--prefix=settle/", "-o", archive, commit},
		[]string{"tar", "-xf", archive, "-C", scratch})
	if err != nil {
		return "", err
	}
	// If it exists by now, another run has unpacked it.
	if err := os.Rename(filepath.Join(scratch, "settle"), source); err != nil && !os.IsExist(err) {
		return "", err
	}
	return source, nil
}

func runSteps(ctx context.Context, steps ...[]string) error {
	for _, step := range steps {
		cmd := exec.CommandContext(ctx, step[0], step[1:]...)
		cmd.Env = append(os.Environ(), "GOWORK=off") // a workspace would bring the checkout back
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("building the release: %s: %w\n%s", cmd, err, out)
		}
	}
	return nil
}

func builtWithRace() bool {
	build, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
