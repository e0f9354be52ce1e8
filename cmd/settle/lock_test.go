package main_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// hold runs script under the lock "job". It returns once the script has printed "held".
func (f *fleet) hold(script string, flags ...string) *process {
	cmd := f.command(append(append([]string{"lock", "job"}, flags...), "--", "sh", "-c", script)...)
	cmd.Env = append(cmd.Env, "SETTLE_LEASE=3s")
	p := launch(f.t, cmd)
	p.stdout.await(f.t, "held")
	return p
}

func TestLockPassesStreamsAndTheExitCodeThrough(t *testing.T) {
	f := newFleet(t, "")
	cmd := f.command("lock", "job", "--", "sh", "-c", "cat; echo oops >&2; exit 7")
	cmd.Stdin = strings.NewReader("input")
	require.Equal(t, outcome{"input", "oops\n", 7}, finish(t, cmd))

	require.Equal(t, outcome{code: 2}, f.settle("lock", "job", "--", "sh", "-c", "exit 2"))
	require.Equal(t, outcome{code: 128 + 9}, f.settle("lock", "job", "--", "sh", "-c", "kill -9 $$"))
	require.Equal(t, 127, f.settle("lock", "job", "--", "no-such-command").code)
	require.Contains(t, f.settle("lock", "job", "true").stderr, "then --, then the command")
}

func TestLockRunsCommandsOneAtATimeWithRisingFences(t *testing.T) {
	f := newFleet(t, "")
	log := filepath.Join(t.TempDir(), "log")
	var all []*process
	for range 5 {
		all = append(all, launch(t, f.command("lock", "job", "--wait", "30s", "--",
			"sh", "-c", `echo $SETTLE_FENCE >>"$0"; sleep 0.05; echo $SETTLE_FENCE >>"$0"`, log)))
	}
	for _, p := range all {
		require.Equal(t, outcome{}, p.wait())
	}
	text, err := os.ReadFile(log)
	require.NoError(t, err)
	lines := strings.Fields(string(text))
	require.Len(t, lines, 10)
	var last int64
	for i := 0; i < len(lines); i += 2 {
		require.Equal(t, lines[i], lines[i+1], "two commands overlapped")
		fence, err := strconv.ParseInt(lines[i], 10, 64)
		require.NoError(t, err)
		require.Greater(t, fence, last)
		last = fence
	}
}

func TestLockPassesSignalsOnAndHoldsUntilTheCommandEnds(t *testing.T) {
	f := newFleet(t, "")
	p := f.hold(`trap 'echo term' TERM; trap 'exit 5' USR1; echo held; while :; do sleep 0.05; done`)

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.stdout.await(t, "term")
	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	p.stdout.await(t, "term\nterm")
	busy := f.settle("lock", "job", "--", "echo", "ran")
	require.Equal(t, 75, busy.code)
	require.Contains(t, busy.stderr, `lock "job" is busy`)
	require.Empty(t, busy.stdout)

	require.NoError(t, p.Process.Signal(syscall.SIGUSR1))
	require.Equal(t, 5, p.wait().code)
	require.Equal(t, outcome{stdout: "ran\n"}, f.settle("lock", "job", "--", "echo", "ran"))
}

// In these two, wait returns only once no process holds the output pipe open.

func TestLockStopsTheCommandAndItsChildrenWhenTheLeaseIsLost(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	p := f.hold(`trap '' TERM; sleep 60 & echo held; wait`, "--kill-after", "50ms")
	require.NoError(t, f.redis.Client().FlushAll(t.Context()).Err())
	lost := p.wait()
	require.Equal(t, 75, lost.code)
	require.Contains(t, lost.stderr, `lost the lock "job"`)
}

func TestTheCommandDoesNotOutliveAKilledLockHolder(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux ties a child's life to its parent's")
	}
	p := newFleet(t, "").hold(`echo held; exec sleep 60`)
	require.NoError(t, p.Process.Kill())
	require.Equal(t, -1, p.wait().code)
}
