package ops_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/migrate"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// onRedis runs test in parallel, on a server of its own.
func onRedis(t *testing.T, name string, test func(t *testing.T, f fleet)) {
	t.Run(name, func(t *testing.T) {
		t.Parallel()
		test(t, newFleet(t, testenv.StartRedis(t).Client()))
	})
}

// requireAnHourAfter allows for the claim's round trip: a value's time errs early, and the end of a wait late.
func requireAnHourAfter(t *testing.T, built, later time.Time) {
	t.Helper()
	require.WithinRange(t, later, built.Add(time.Hour), built.Add(time.Hour+testenv.Patience))
}

func TestInspectReadsBackEveryState(t *testing.T) {
	atOnce := worker.Debounce(0)

	onRedis(t, "missing", func(t *testing.T, f fleet) {
		f.board(succeed)
		require.Zero(t, f.await("42", ops.Missing).Version)
		require.Zero(t, f.awaitCounts(func(ops.Aggregate) bool { return true }).Aggregates[0].Keys, "inspect asked for a rebuild")
	})
	onRedis(t, "fresh", func(t *testing.T, f fleet) {
		f.board(succeed, atOnce, worker.TTL(time.Hour))
		f.emit("board", "42")
		found := f.await("42", ops.Fresh)
		require.False(t, found.Stale)
		require.Positive(t, found.Version)
		requireAnHourAfter(t, found.BuiltAt, found.ExpiresAt)
	})
	onRedis(t, "debouncing", func(t *testing.T, f fleet) {
		f.board(succeed, worker.Debounce(time.Hour))
		f.emit("board", "42")
		found := f.await("42", ops.Debouncing)
		require.True(t, found.Stale)
		require.WithinDuration(t, found.StaleSince.Add(time.Hour), found.Until, time.Millisecond)
		require.Equal(t, 1, found.Events)
		require.Equal(t, "solve", found.Reason)
	})
	onRedis(t, "cooldown", func(t *testing.T, f fleet) {
		f.board(succeed, atOnce, worker.Cooldown(time.Hour))
		f.emit("board", "42")
		f.await("42", ops.Fresh)
		f.emit("board", "42")
		found := f.await("42", ops.Cooldown)
		requireAnHourAfter(t, found.BuiltAt, found.Until)
	})
	onRedis(t, "running", func(t *testing.T, f fleet) {
		release := make(chan struct{})
		defer close(release)
		f.board(hold(release), atOnce)
		f.emit("board", "42")
		found := f.await("42", ops.Running)
		status, err := f.Status(t.Context())
		require.NoError(t, err)
		require.Equal(t, status.Workers[0].ID, found.Worker)
		require.True(t, found.Until.After(found.Now), "the lease's end")
		require.NotContains(t, found.Detail, "silent")
	})
	for by, limits := range map[string]struct{ slots, concurrency int }{ops.ByConcurrency: {8, 1}, ops.BySlots: {1, 8}} {
		onRedis(t, "capped by "+by, func(t *testing.T, f fleet) {
			release := make(chan struct{})
			defer close(release)
			f.run(worker.Options{Concurrency: limits.slots}, func(w *worker.Worker) {
				w.Handle("board", hold(release), atOnce, worker.Concurrency(limits.concurrency))
			})
			f.emit("board", "1")
			f.await("1", ops.Running)
			f.emit("board", "2")
			require.Equal(t, by, f.await("2", ops.Capped).CappedBy)
		})
	}
	onRedis(t, "retrying", func(t *testing.T, f fleet) {
		f.board(fail(handlers.RetryAfter(errors.New("too busy"), time.Hour)), atOnce)
		f.emit("board", "42")
		found := f.await("42", ops.Retrying)
		require.Equal(t, found.FailedAt.Add(time.Hour), found.Until)
		require.Equal(t, 1, found.Failures)
		require.Contains(t, found.Error, "too busy")
	})
	onRedis(t, "parked", func(t *testing.T, f fleet) {
		f.board(fail(handlers.Permanent(errors.New("no such column"))), atOnce)
		f.emit("board", "42")
		found := f.await("42", ops.Parked)
		require.Zero(t, found.Until)
		require.Contains(t, found.Error, "no such column")
	})
	onRedis(t, "paused", func(t *testing.T, f fleet) {
		f.board(succeed, atOnce)
		f.pause(true)
		f.emit("board", "42")
		require.Contains(t, f.await("42", ops.Paused).Detail, "settle resume board")
		f.pause(false)
		f.await("42", ops.Fresh)
	})
	onRedis(t, "no_worker", func(t *testing.T, f fleet) {
		stop := f.board(succeed, worker.Debounce(time.Hour))
		f.run(worker.Options{}, func(w *worker.Worker) { w.Handle("other", succeed) })
		f.emit("board", "42")
		f.await("42", ops.Debouncing)
		stop()
		found := f.await("42", ops.NoWorker)
		require.True(t, found.Stale)
		require.Zero(t, found.Until, "nothing will happen then")
	})
}

func TestFreshKeyWithNoWorkerIsInDoubtOnceEventsWait(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	stop := f.board(succeed, worker.Debounce(0))
	f.emit("board", "42")
	f.await("42", ops.Fresh)
	stop()

	found := f.await("42", ops.Fresh)
	require.Contains(t, found.Detail, "No live worker")
	require.NotContains(t, found.Detail, "Unread events")

	f.emit("board", "7")
	found = f.await("42", ops.NoWorker)
	require.EqualValues(t, 1, found.Backlog)
	require.Contains(t, found.Detail, "Unread events may still concern this key")
}

func TestInspectTellsOfARebuildWhoseWorkerWentSilent(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	require.NoError(t, migrate.Migration{Store: f.store}.Open(t.Context(), "board", store.Definition{}))
	q := queue.Run(f.store, "board", &queue.Worker{ID: "dead:1", Wake: func(queue.Wake) {}})
	require.NoError(t, q.Prepare(t.Context(), false))
	require.NoError(t, q.Warm(t.Context(), []string{"42"}))
	_, _, err := q.Send(t.Context(), nil, queue.Claim{Number: 1, Lease: time.Hour, Calls: 1, Size: 1})
	require.NoError(t, err)
	f.board(succeed)

	found := f.await("42", ops.Running)
	require.Equal(t, "dead:1", found.Worker)
	require.Contains(t, found.Detail, "gone silent")
}

func TestSlipsAreRefusedWithTheCause(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed, worker.KeyPattern(`\d+`))
	ctx := t.Context()

	for name, try := range map[string]func(aggregate string) error{
		"inspect":   func(a string) error { _, err := f.Inspect(ctx, a, "42"); return err },
		"failing":   func(a string) error { _, err := f.Failing(ctx, a, 1); return err },
		"rejected":  func(a string) error { _, err := f.Rejected(ctx, a, 1); return err },
		"pause":     func(a string) error { _, err := f.SetPaused(ctx, a, true); return err },
		"purge":     func(a string) error { _, err := f.Purge(ctx, a, "42"); return err },
		"purge all": func(a string) error { _, err := f.PurgeAll(ctx, a, func(int) {}); return err },
	} {
		require.ErrorIs(t, try("Bord"), ops.ErrUnknownAggregate, name)
		require.ErrorContains(t, try("Bord"), `did you mean "board"?`, name)
		require.NotContains(t, try("invoices").Error(), "did you mean", name)
		require.ErrorIs(t, try("a}b"), event.ErrInvalid, name)
	}
	for _, key := range []string{"", "x", "\xff", strings.Repeat("1", event.MaxKeyLen+1)} {
		_, err := f.Inspect(ctx, "board", key)
		require.ErrorIs(t, err, event.ErrInvalid, "key %.10q", key)
	}

	f.emit("bord", "42")
	found, err := f.Inspect(ctx, "bord", "42")
	require.NoError(t, err)
	require.Equal(t, ops.NoWorker, found.State)
	require.Contains(t, found.Detail, `did you mean "board"?`)
}

func TestBriefKeepsWhatAPersonReads(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second:                   "0s",
		340_400 * time.Microsecond:     "340ms",
		2540 * time.Millisecond:        "2.5s",
		200_400 * time.Millisecond:     "3m20s",
		26*time.Hour + 610*time.Second: "26h10m",
	} {
		require.Equal(t, want, ops.Brief(d))
	}
}
