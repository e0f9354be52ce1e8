package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

func TestReaderMarksFirstWhatAnotherHasReadAndLeft(t *testing.T) {
	onBoth(t, debounced, func(t *testing.T, f *fixture) {
		f.send(event.Invalidation{Key: "k", Reason: "early"})
		f.pass(600 * time.Millisecond)
		f.send(event.Invalidation{Key: "k", Reason: "late"})
		early, late := f.read(1), f.read(1)
		f.mark(late)
		f.mark(early)

		require.Equal(t, start, f.state("k").OwedSince.UTC())
		f.pass(time.Second)
		require.Empty(t, f.claim(), "the debounce runs from the later event")
		f.pass(time.Millisecond)
		r := f.claimOne()
		require.Equal(t, 2, r.Events)
		require.Equal(t, "late", r.Reason)
	})
}

func TestBacklogDoesNotSplitABurst(t *testing.T) {
	onBoth(t, debounced, func(t *testing.T, f *fixture) {
		const events = 5
		for range events {
			f.emit("k")
			f.pass(900 * time.Millisecond)
		}
		for range events {
			f.pass(time.Second)
			require.Empty(t, f.claim())
			f.mark(f.read(1))
		}
		f.pass(time.Second)
		require.Equal(t, events, f.claimOne().Events)
	})
}

func TestBacklogHoldsUpNoBurstThatIngestHasPassed(t *testing.T) {
	onBoth(t, debounced, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		f.pass(2 * time.Second)
		f.emit("other")
		require.Equal(t, "k", f.claimOne().Key)
	})
}

func TestMaxWaitOverridesABacklog(t *testing.T) {
	onBoth(t, debounced, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		f.emit("k")
		f.pass(debounced.MaxWait.Duration() - time.Millisecond)
		require.Empty(t, f.claim())
		f.pass(time.Millisecond)
		f.claimOne()
	})
}

func TestResentMarkIsNotCountedTwice(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.emit("k")
		f.emit("k")
		batch := f.read(2)
		f.mark(batch)
		f.mark(batch)
		require.EqualValues(t, 2, f.stats().Events)
		require.Equal(t, 2, f.claimOne().Events)
	})
}

func TestMarkDoesNotMoveARunningKey(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		r := f.claimOne()
		before := f.state("k")
		f.pass(time.Second)
		f.send(event.Invalidation{Key: "k", Now: true})
		f.emit("k")
		f.mark(f.read(2))

		require.Zero(t, f.stats().Runnable)
		require.Empty(t, f.claim())
		after := f.state("k")
		require.Equal(t, "running", after.State)
		require.Equal(t, before.Until, after.Until)
		require.Equal(t, before.Owner, after.Owner)

		require.Equal(t, "stored", f.commit(r, "v"))
		require.Equal(t, 2, f.claimOne().Events, "one follow-up for both")
	})
}

func TestRolledBackStreamVoidsWhatValuesCover(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.pass(time.Minute)
		covered := f.invalidate("k")
		f.commit(f.claimOne(), "v")

		// The group is back before any worker looks, so only the IDs tell.
		require.NoError(t, f.rdb.Del(f.ctx, prefix+"events").Err())
		require.NoError(t, f.rdb.XGroupCreateMkStream(f.ctx, prefix+"events", "settle", "0").Err())
		f.clock.now = start // for the next ID alone
		require.True(t, f.invalidate("k").Before(covered))

		require.True(t, f.value("k").Stale)
		require.Zero(t, f.request("k", queue.Need{}).Covers)
		require.Equal(t, "stored", f.commit(f.claimOne(), "w"))
		require.False(t, f.value("k").Stale)
	})
}

func TestEventsThatWereTrimmedUnmarkedAreReportedOnce(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	f := newFixture(t.Context(), t, rdb, withClock(rdb), atOnce)
	defer f.reader.Close()
	lost := func() int64 {
		swept, err := f.queue.Sweep(f.ctx)
		require.NoError(t, err)
		return swept.Lost
	}
	f.invalidate("marked")
	require.NoError(t, rdb.XTrimMaxLen(f.ctx, prefix+"events", 0).Err())
	require.Zero(t, lost())

	f.emitMany([]string{"a", "b", "kept"})
	require.NoError(t, rdb.XTrimMaxLen(f.ctx, prefix+"events", 1).Err())
	f.mark(f.read(1))
	require.EqualValues(t, 2, lost())
	f.invalidate("later")
	require.Zero(t, lost())
}
