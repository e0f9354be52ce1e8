package demo

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func start(t *testing.T) *Demo {
	t.Helper()
	d, err := Start(t.Context(), zerolog.Nop())
	require.NoError(t, err)
	t.Cleanup(d.Close)
	return d
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := Listen(t.Context(), "127.0.0.1:0")
	require.NoError(t, err)
	return listener
}

func TestLostEventsFailTheRun(t *testing.T) {
	t.Parallel()
	d := start(t)
	require.NoError(t, d.AwaitRest(t.Context()))
	require.NoError(t, d.Contest.Do(t.Context(), SignUp, "before"))
	require.NoError(t, d.AwaitRest(t.Context()))
	d.Contest.client = client.New(d.rdb, client.Namespace("nowhere"))
	require.NoError(t, d.Contest.Burst(t.Context()))

	summary, err := d.Run(t.Context(), listen(t), time.Millisecond, io.Discard)
	require.NoError(t, err)
	require.ErrorContains(t, summary.Err(), "stale: user_leaderboard, user_timeline")
	require.Contains(t, summary.String(), "DIFFERENT")
	require.NotContains(t, summary.String(), "No stale value")
}

func TestTheComparisonSeesOneWrongCell(t *testing.T) {
	t.Parallel()
	d := start(t)
	require.NoError(t, d.Contest.Do(t.Context(), SignUp, "before"))
	require.NoError(t, d.AwaitRest(t.Context()))
	exec(t, d.Contest, `update players set name = 'after'`)

	values, err := d.finish(t.Context())
	require.NoError(t, err)
	require.Regexp(t, `^row 1 .*before.*after`, values[0].Difference)
	require.EqualError(t, Summary{Values: values}.Err(), "1 of 4 stored values are stale: user_leaderboard")
}

func TestTheComparisonDoesNotRebuildAMissingValue(t *testing.T) {
	t.Parallel()
	d := start(t)
	require.NoError(t, d.AwaitRest(t.Context()))
	require.NoError(t, d.rdb.FlushAll(t.Context()).Err())

	values, err := d.finish(t.Context())
	require.NoError(t, err)
	require.Len(t, values, 4)
	for _, value := range values {
		require.Contains(t, value.Difference, "no stored value")
	}
}

func TestAKilledWorkersRebuildWaitsForItsLeaseAndTheWorkerComesBack(t *testing.T) {
	t.Parallel()
	d := start(t)
	require.NoError(t, d.AwaitRest(t.Context()))
	down := func() int {
		return len(slices.DeleteFunc(d.fleet.states(), func(w workerState) bool { return w.State != killed }))
	}

	var kill errgroup.Group
	kill.Go(func() error { return d.fleet.kill(t.Context()) })
	began := time.Now()
	require.NoError(t, d.Contest.Do(t.Context(), SignUp, "newcomer"))
	require.NoError(t, kill.Wait())
	require.Equal(t, 1, down())

	require.NoError(t, d.AwaitRest(t.Context()))
	require.GreaterOrEqual(t, time.Since(began), lease, "the worker handed its key back")
	testenv.Until(t, "the worker is back", func() bool { return down() == 0 })
	values, err := d.finish(t.Context())
	require.NoError(t, err)
	require.NoError(t, Summary{Values: values}.Err())
}

func TestANameCannotDriveTheTerminal(t *testing.T) {
	var out strings.Builder
	v := newView(&out, "", 0)
	hostile := []standing{{Rank: 1, Name: "\x1b[2J\nx"}}
	v.boards[userLeaderboard], v.boards[teamLeaderboard] = hostile, hostile
	for _, line := range []string{v.table()[1], v.progress(activity{})} {
		require.Contains(t, line, `"\x1b[2J\nx"`)
		require.NotContains(t, line, "\x1b")
	}
}
