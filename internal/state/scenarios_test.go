package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
)

var debounced = state.Policy{Debounce: 100, MaxWait: 1000}

func TestBurstIsRebuiltOnceItIsQuiet(t *testing.T) {
	k := built(t, debounced)
	k.event()
	k.wait(60)
	k.event()
	k.expect(state.Debouncing, 101)
	k.start()
	require.Equal(t, 2, k.Run.Burst.Events)
	require.True(t, k.isStale(), "until the rebuild has succeeded")
	k.succeed("second")
	k.expect(state.Idle)
	require.False(t, k.isStale())
}

func TestSteadyEventsAreRebuiltAtMaxWait(t *testing.T) {
	k := built(t, debounced)
	for range 20 {
		k.expect(map[bool]state.State{false: state.Idle, true: state.Debouncing}[k.isStale()])
		k.event()
		k.wait(50)
	}
	k.expect(state.Runnable, 0)
}

func TestLeadingRebuildsAtOnceOnlyAfterAQuietSpell(t *testing.T) {
	k := built(t, state.Policy{Debounce: 100, MaxWait: 1000, Leading: true})
	k.event()
	k.expect(state.Runnable)
	k.start()
	k.succeed("second")
	k.wait(10)
	k.event()
	k.expect(state.Debouncing, 101)
}

func TestNowSkipsTheDebounceButNotTheCooldown(t *testing.T) {
	k := built(t, state.Policy{Debounce: 5000, MaxWait: 9000, Cooldown: 300})
	news := k.emit()
	news.Now = true
	k.hear(news)
	k.expect(state.CoolingDown, 301)
	require.Equal(t, state.Awaited, k.Place.Lane)
}

func TestEventsDuringARebuildCauseOneMore(t *testing.T) {
	k := built(t, debounced)
	k.event()
	k.start()
	for range 5 {
		k.event()
	}
	k.succeed("second")
	require.True(t, k.isStale())
	k.start()
	require.Equal(t, 5, k.Run.Burst.Events)
	k.succeed("third")
	k.expect(state.Idle)
}

func TestEventThatTheValueCoversIsDropped(t *testing.T) {
	k := newKey(t, debounced)
	late := k.emit()
	k.read()
	k.start()
	k.succeed("first")
	k.hear(late)
	require.False(t, k.isStale())
}

func TestEventThatTheClaimCoversNeedsNoFollowUpButHasAFailureRetried(t *testing.T) {
	running := func() *key {
		k := newKey(t, debounced)
		late := k.emit()
		k.read()
		k.start()
		k.hear(late)
		return k
	}
	k := running()
	k.succeed("first")
	k.expect(state.Idle)

	k = running()
	k.fail(state.Fault{Error: "down"})
	k.expect(state.BackingOff, 250)
}

func TestEventsOnBothSidesOfAClaimCountFromTheClaim(t *testing.T) {
	k := newKey(t, debounced)
	news := k.emit()
	k.wait(5000)
	k.read()
	k.start()
	claimed := k.now
	k.wait(20)
	news.High, news.Events = k.emit().High, 2
	k.hear(news)
	require.Equal(t, claimed, k.Pending.First, "or max_wait would have passed already")
	require.Equal(t, 1, k.Pending.Events)
}

func TestRebuildThatOnlyAReaderWantedIsNotRetried(t *testing.T) {
	k := newKey(t, debounced)
	require.True(t, k.read())
	k.start()
	k.fail(state.Fault{Error: "down"})
	require.False(t, k.read(), "a reader must wait out the delay")
	k.wait(501)
	k.do(func(*state.Key) {})
	require.True(t, k.IsZero())
}

func TestRetriesBackOffUpToALimitUnlessTheSourceAsksForMore(t *testing.T) {
	k := built(t, debounced)
	k.event()
	for _, delay := range []state.Millis{250, 500, 1000} {
		k.start()
		k.fail(state.Fault{Error: "down"})
		k.expect(state.BackingOff, delay)
	}
	for range 70 {
		k.start()
		k.fail(state.Fault{Error: "down", Jitter: 1})
	}
	k.expect(state.BackingOff, state.LongestBackoff)
	k.start()
	k.fail(state.Fault{Error: "busy", Delay: 90_000})
	k.do(func(s *state.Key) { s.Hurry(k.now) })
	k.expect(state.BackingOff, 90_000)
}

func TestParkedKeyStaysStaleUntilANewEvent(t *testing.T) {
	k := built(t, debounced)
	news := k.emit()
	k.hear(news)
	k.start()
	k.fail(state.Fault{Error: "bad", Permanent: true})
	k.hear(news)
	k.expect(state.Parked)
	require.True(t, k.isStale())
	k.event()
	k.expect(state.Debouncing)
}

func TestChangeDuringAPermanentFailureMayHaveMendedIt(t *testing.T) {
	k := built(t, debounced)
	k.event()
	k.start()
	k.event()
	k.fail(state.Fault{Error: "bad", Permanent: true})
	k.expect(state.BackingOff)
}

func TestKeyIsParkedAtMaxAttempts(t *testing.T) {
	k := built(t, state.Policy{MaxWait: 1000, MaxAttempts: 2})
	k.event()
	for _, want := range []state.State{state.BackingOff, state.Parked} {
		k.start()
		k.fail(state.Fault{Error: "down"})
		k.expect(want)
	}
}

func TestKeyWhoseWorkerDiesTwiceBacksOff(t *testing.T) {
	k := built(t, debounced)
	k.event()
	for _, want := range []state.State{state.Runnable, state.BackingOff} {
		k.start()
		k.do(func(s *state.Key) { s.LoseWorker(0) })
		k.expect(want)
	}
}

func TestUnchangedResultKeepsItsVersion(t *testing.T) {
	k := built(t, debounced)
	version := k.Value.Version
	k.event()
	k.start()
	require.False(t, k.succeed("first"))
	require.Equal(t, version, k.Value.Version)
	require.Greater(t, k.Value.Fence, version)
}

func TestValueOutlivesItsTTLOnlyWhileItIsOwedARebuild(t *testing.T) {
	k := built(t, state.Policy{Debounce: 5000, MaxWait: 5000, TTL: 1000})
	k.event()
	k.start()
	require.True(t, k.Value.Exists())
	k.succeed("second")
	k.wait(1000)
	k.do(func(*state.Key) {})
	require.True(t, k.IsZero())
}

func TestRefreshGivesNoNewLife(t *testing.T) {
	k := built(t, state.Policy{TTL: 1000, Refresh: 300})
	expires := k.Value.Expires
	k.expect(state.Idle, 300)
	k.start()
	k.succeed("second")
	require.Equal(t, expires, k.Value.Expires)
}

func TestLazyKeyWithNoValueIgnoresEvents(t *testing.T) {
	k := newKey(t, state.Policy{Lazy: true})
	k.event()
	require.True(t, k.IsZero())
}

func TestKeyIsNotQuietWhileEventsOfItsDebounceAreUnmarked(t *testing.T) {
	k := built(t, debounced)
	k.event()
	first := k.now
	k.wait(200)
	current := k.At(k.now, &k.policy)
	require.NotZero(t, current.QuietAt(first.Add(50)))
	require.Zero(t, current.QuietAt(first.Add(150)), "that event is of another burst")
	current.Now = first.Add(debounced.MaxWait)
	require.Zero(t, current.QuietAt(first.Add(50)), "max_wait comes first")
}

func TestKeyThatWasDueIsNotPutOffWhileReadersWait(t *testing.T) {
	for _, isAwaited := range []bool{false, true} {
		k := built(t, debounced)
		k.event()
		if isAwaited {
			k.read()
		}
		k.wait(debounced.Debounce + 1)
		if k.event(); isAwaited {
			k.expect(state.Runnable)
		} else {
			k.expect(state.Debouncing)
		}
	}
}

func TestRecordOfAKeyAtRestIsSmall(t *testing.T) {
	k := built(t, state.Policy{TTL: 24 * 3_600_000})
	k.event()
	k.start()
	k.succeed("fifteen bytes..")
	require.LessOrEqual(t, len(k.Encode()), 60, "with Redis's own 4 bytes, it takes an allocation of 64")
}

func TestEventOfANewEpochIsNewWhateverItsID(t *testing.T) {
	k := built(t, debounced)
	k.event()
	k.start()
	k.succeed("second")
	rolledBack := state.Position{Epoch: k.end.Epoch + 1, ID: state.ID{Ms: 1}}
	k.hear(state.News{Low: rolledBack, High: rolledBack, Events: 1})
	require.True(t, k.isStale())
}

func TestWalkThatIsJoinedGoesRoundOnceMoreAndLetsEarlierWaitsEnd(t *testing.T) {
	k, last := newKey(t, debounced), "m"
	first, second := k.emit(), k.emit()
	var walk state.Walk
	walk.Join(first, 0, k.now)
	require.False(t, walk.Advance(first.High, &last))
	walk.Join(second, 0, k.now)
	require.False(t, walk.Advance(second.High, nil), "the first page has not heard the second event")
	require.True(t, first.High.Before(walk.News.Low))
	require.True(t, walk.Advance(second.High, nil))
}

func TestBreakerOpensForManyKeysAndNotForOne(t *testing.T) {
	var b state.Breaker
	for range 100 {
		require.False(t, b.Fail("one", "down", origin))
	}
	for name := 'b'; name < 'y'; name++ {
		require.False(t, b.Fail(string(name), "down", origin))
	}
	require.True(t, b.Fail("z", "down", origin))
	b.Succeed(1)
	require.Zero(t, b)
}
