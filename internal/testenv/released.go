package testenv

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// ReleasedCommit is the last release, whose data this checkout must open.
const ReleasedCommit = "f196434c076219a64d67eebbbd474ab3611b920f"

// ReleasedBinary returns the path of the settle command of [ReleasedCommit]. It
// is built from the git history once, and kept under .tools. Name its
// tests TestUpgrade…, so that `make test-upgrade` runs them.
//
// An archive or a shallow clone lacks that history, and no installation can
// supply it, so there the test is skipped even under SETTLE_TEST_REQUIRE.
func ReleasedBinary(tb testing.TB) string {
	tb.Helper()
	root := moduleRoot(tb)
	skipWithoutHistory(tb, root)

	dir := filepath.Join(root, ".tools", fmt.Sprintf("settle-%.12s-%s-%s", ReleasedCommit, runtime.GOOS, runtime.GOARCH))
	require.NoError(tb, os.MkdirAll(dir, 0o750))
	// Of several test processes, one builds and the others wait for it.
	lock, err := os.OpenFile(filepath.Join(dir, "lock"), os.O_CREATE, 0o600)
	require.NoError(tb, err)
	defer func() { _ = lock.Close() }()
	require.NoError(tb, syscall.Flock(int(lock.Fd()), syscall.LOCK_EX))

	binary := filepath.Join(dir, "settle")
	if _, err := os.Stat(binary); err != nil {
		buildRelease(tb, root, binary)
	}
	return binary
}

func skipWithoutHistory(tb testing.TB, root string) {
	tb.Helper()
	if _, err := os.Stat(filepath.Join(root, ".git")); errors.Is(err, fs.ErrNotExist) {
		tb.Skipf("the release is built from the git history, and %s has none", root)
	}
	git := Program(tb, "git")
	if output(tb, root, git, "rev-parse", "--is-shallow-repository") != "true" {
		return
	}
	if exec.CommandContext(tb.Context(), git, "-C", root, "cat-file", "-e", ReleasedCommit).Run() != nil {
		tb.Skipf("this shallow clone lacks the release, %.12s; `git fetch --unshallow` gets it", ReleasedCommit)
	}
}

func buildRelease(tb testing.TB, root, binary string) {
	tb.Helper()
	source := tb.TempDir()
	archive := filepath.Join(source, "release.tar")
	output(tb, root, "git", "archive", "--output", archive, ReleasedCommit)
	output(tb, source, "tar", "-xf", archive)
	// The rename keeps an interrupted build from passing for a whole one.
	partial := binary + ".partial"
	output(tb, source, "env", "GOWORK=off", "go", "build", "-race=false", "-buildvcs=false", "-o", partial, "./cmd/settle")
	require.NoError(tb, os.Rename(partial, binary))
}

// output runs a program in dir, requires that it succeeds, and returns what it printed.
func output(tb testing.TB, dir, program string, args ...string) string {
	tb.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(tb.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	require.NoError(tb, err, "%s: %s", cmd, &stderr)
	return strings.TrimSpace(string(out))
}
