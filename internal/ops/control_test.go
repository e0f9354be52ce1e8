package ops_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func numbered(from, to int) (keys []string) {
	for i := from; i < to; i++ {
		keys = append(keys, strconv.Itoa(i))
	}
	return keys
}

func TestPurgeEndsARunningRebuildsRightToCommit(t *testing.T) {
	for name, purge := range map[string]func(fleet) (ops.Purged, error){
		"one key":  func(f fleet) (ops.Purged, error) { return f.Purge(f.tb.Context(), "board", "42") },
		"all keys": func(f fleet) (ops.Purged, error) { return f.PurgeAll(f.tb.Context(), "board", func(int) {}) },
	} {
		onRedis(t, name, func(t *testing.T, f fleet) {
			release, reports := make(chan struct{}), make(chan worker.Report, 1)
			// A long lease, so that no renewal warns the worker before it commits.
			options := worker.Options{Lease: time.Hour, Hooks: worker.Hooks{Rebuild: func(r worker.Report) { reports <- r }}}
			f.run(options, func(w *worker.Worker) { w.Handle("board", hold(release), worker.Debounce(0)) })
			f.emit("board", "42")
			f.await("42", ops.Running)

			purged, err := purge(f)
			close(release)
			require.NoError(t, err)
			require.Equal(t, ops.Purged{Aggregate: "board", Keys: 1}, purged)
			require.EqualValues(t, "fenced", testenv.Receive(t, reports).Outcome)
			require.Zero(t, f.await("42", ops.Missing).Version)
			require.Zero(t, f.rdb.XLen(t.Context(), "settle:{board}:rebuilt").Val(), "notifications")
		})
	}
}

func TestPurgeOfOneKeyLeavesTheOthers(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed, worker.Debounce(0))
	f.emit("board", "", "42")
	f.await("", ops.Fresh)
	f.await("42", ops.Fresh)

	for _, want := range []int{1, 0} {
		purged, err := f.Purge(t.Context(), "board", "")
		require.NoError(t, err)
		require.Equal(t, want, purged.Keys)
	}
	f.await("", ops.Missing)
	f.await("42", ops.Fresh)
}

func TestPurgeAllTakesStoredAndPendingKeysAndTellsProgress(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed, worker.Debounce(0))
	f.emit("board", numbered(0, 600)...)
	f.awaitCounts(func(a ops.Aggregate) bool { return a.RebuildsTotal == 600 })
	f.pause(true)
	f.emit("board", numbered(500, 900)...)
	f.awaitCounts(func(a ops.Aggregate) bool { return a.Pending == 400 })

	var progress []int
	purged, err := f.PurgeAll(t.Context(), "board", func(keys int) { progress = append(progress, keys) })
	require.NoError(t, err)
	require.Equal(t, ops.Purged{Aggregate: "board", Keys: 900}, purged)
	require.Greater(t, len(progress), 1)
	require.IsIncreasing(t, progress)
	require.True(t, f.awaitCounts(func(a ops.Aggregate) bool { return a.Keys+a.Pending == 0 }).Aggregates[0].Paused)

	f.pause(false)
	f.emit("board", "42")
	f.await("42", ops.Fresh)
}

func TestPurgeAllRetiresAnAggregateThatNoWorkerHandles(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.run(worker.Options{}, func(w *worker.Worker) { w.Handle("report", succeed) })
	stop := f.board(succeed, worker.Debounce(0))
	f.emit("board", "42")
	f.await("42", ops.Fresh)
	stop()
	f.emit("board", "7")

	purged, err := f.PurgeAll(t.Context(), "board", func(int) {})
	require.NoError(t, err)
	require.Equal(t, ops.Purged{Aggregate: "board", Keys: 1, Retired: true}, purged)
	names, err := f.Aggregates(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"report"}, names)
	for _, key := range f.rdb.Keys(t.Context(), "settle:{board}:*").Val() {
		require.Positive(t, f.rdb.PTTL(t.Context(), key).Val(), "%s is left for ever", key)
	}
}
