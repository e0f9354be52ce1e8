package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
)

func TestEventAtOrBeforeCoversIsDropped(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		f.emit("k")
		f.emit("k")
		before, at := f.read(1), f.read(1)
		f.commit(f.claimOne(), "v")

		f.mark(before)
		f.mark(at)
		require.False(t, f.value("k").Stale)
		require.Empty(t, f.claim())

		f.invalidate("k") // in the same millisecond
		require.True(t, f.value("k").Stale)
		f.claimOne()
	})
}

// joinRebuild starts a rebuild for a reader, and then marks an event from before it.
func joinRebuild(f *fixture) *store.Rebuild {
	f.emit("k")
	f.request("k", store.Need{})
	r := f.claimOne()
	require.Zero(f.t, f.stats().Pending)
	f.mark(f.read(1))
	require.EqualValues(f.t, 1, f.stats().Pending)
	return r
}

func TestEventAtOrBeforeClaimedNeedsNoFollowUp(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.commit(joinRebuild(f), "v")
		require.False(t, f.value("k").Stale)
		require.Empty(t, f.claim())
	})
}

func TestEventAtOrBeforeClaimedHasAFailureRetried(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.fail(store.Failure{Rebuild: joinRebuild(f), Err: errDown})
		require.Empty(t, f.claim(), "it backs off first")
		f.pass(time.Second)
		require.Equal(t, 2, f.claimOne().Attempt)
	})
}

func TestRebuildThatOnlyAReaderWantedIsNotRetried(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.request("k", store.Need{})
		f.fail(store.Failure{Rebuild: f.claimOne(), Err: errDown})
		answer := f.request("k", store.Need{})
		require.Equal(t, store.RequestFailed, answer.Status)
		require.Equal(t, errDown.Error(), answer.Error)
		f.pass(time.Minute)
		require.Empty(t, f.claim())
		require.Zero(t, f.stats().Failing)
	})
}

func TestStraddlingBatchIsJudgedByItsHighestIDAndClamped(t *testing.T) {
	for name, running := range map[string]bool{"claimed": true, "covers": false} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, atOnce, func(t *testing.T, f *fixture) {
				f.invalidate("k")
				f.emit("k")
				f.pass(10 * time.Second)
				r, started := f.claimOne(), f.clock.now
				f.pass(10 * time.Second)
				f.emit("k")

				if running {
					f.mark(f.read(2))
					f.commit(r, "v")
				} else {
					f.commit(r, "v")
					f.mark(f.read(2))
				}
				require.True(t, f.value("k").Stale)
				require.Equal(t, started, f.state("k").OwedSince.Time())
				require.Equal(t, 1, f.claimOne().Events)
			})
		})
	}
}

func TestBatchesOutOfOrderMakeTheSameBurst(t *testing.T) {
	onBoth(t, debounced, func(t *testing.T, f *fixture) {
		f.send(event.Invalidation{Key: "k", Reason: "early"})
		f.pass(600 * time.Millisecond)
		f.send(event.Invalidation{Key: "k", Reason: "late"})
		early, late := f.read(1), f.read(1)
		f.mark(late)
		f.mark(early)

		require.Equal(t, start, f.state("k").OwedSince.Time())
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
		require.Zero(t, f.request("k", store.Need{}).Covers)
		require.Equal(t, "stored", f.commit(f.claimOne(), "w"))
		require.False(t, f.value("k").Stale)
	})
}
