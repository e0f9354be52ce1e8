package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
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

		require.True(t, f.value("k").IsStale())
		require.Zero(t, f.request("k", queue.Need{}).Covers)
		require.Equal(t, "stored", f.commit(f.claimOne(), "w"))
		require.False(t, f.value("k").IsStale())
	})
}

func TestEventsThatWereLostUnmarkedVoidTheAggregateOnce(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	losses := map[string]func(f *fixture){
		"trimmed": func(f *fixture) {
			f.emitMany([]string{"a", "b", "kept"})
			require.NoError(t, rdb.XTrimMaxLen(f.ctx, prefix+"events", 1).Err())
			f.mark(f.read(1))
		},
		"trimmed after some were read": func(f *fixture) {
			f.emitMany([]string{"read", "a", "b", "kept"})
			read := f.read(1)
			require.NoError(t, rdb.XTrimMaxLen(f.ctx, prefix+"events", 1).Err())
			f.mark(read)
		},
		"deleted from the middle": func(f *fixture) {
			f.emitMany([]string{"a", "b", "kept"})
			for _, entry := range rdb.XRange(f.ctx, prefix+"events", "-", "+").Val()[:2] {
				require.NoError(t, rdb.XDel(f.ctx, prefix+"events", entry.ID).Err())
			}
			f.mark(f.read(1))
		},
	}
	for name, lose := range losses {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t.Context(), t, rdb, withClock(rdb), atOnce)
			defer f.reader.Close()
			reports := func() []delivery.Rejection {
				_, err := f.queue.Sweep(f.ctx)
				require.NoError(t, err)
				rejections, err := delivery.Rejected(f.ctx, f.store, aggregate, 10)
				require.NoError(t, err)
				return rejections
			}
			// An app may trim what has been read, also before it is marked.
			f.invalidate("marked")
			f.emitMany([]string{"read"})
			read := f.read(1)
			require.NoError(t, rdb.XTrimMaxLen(f.ctx, prefix+"events", 0).Err())
			f.mark(read)
			require.Empty(t, reports())

			lose(f)
			require.Len(t, reports(), 1)
			require.Contains(t, reports()[0].Cause, "2 events were trimmed or deleted")
			reading, err := f.store.Read(f.ctx, aggregate)
			require.NoError(t, err)
			require.Equal(t, store.EventsLost, reading.Voided.Cause)

			_, err = f.queue.MarkUpTo(f.ctx, reading.End.ID, parse)
			require.NoError(t, err)
			require.Len(t, reports(), 1)
		})
	}
}
