package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
)

func TestAFreshReadWaitsForNoWalk(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		for _, key := range []string{"big/1", "small/1"} {
			f.invalidate(key)
			f.commit(f.claimOne(), "old")
		}
		f.send(event.Invalidation{Prefix: "big/"})
		f.mark(f.read(1)) // and nobody walks it

		untouched := f.request("small/1", queue.Need{Fresh: true})
		require.Nil(t, untouched.Unmarked)
		require.False(t, untouched.Value.IsStale())

		require.True(t, f.request("big/1", queue.Need{Fresh: true}).Value.IsStale())
		f.commit(f.claimOne(), "new")
		rebuilt := f.request("big/1", queue.Need{Fresh: true})
		require.Nil(t, rebuilt.Unmarked)
		require.False(t, rebuilt.Value.IsStale())
	})
}

func TestASlowWalkTellsDependentsAgainAtItsEnd(t *testing.T) {
	withDependent := atOnce
	withDependent.Wiring = store.NewWiring("", []event.Target{{Aggregate: "copy", Key: "{key}"}})
	onBoth(t, withDependent, func(t *testing.T, f *fixture) {
		for takes, told := range map[time.Duration]int{time.Millisecond: 0, time.Second: 1} {
			f.send(event.Invalidation{Prefix: "big/"})
			f.mark(f.read(1))
			f.pass(takes)
			before := f.stats().Outgoing
			f.walk()
			require.EqualValues(t, told, f.stats().Outgoing-before)
		}
	})
}

func TestAllMakesEveryValueStaleBeforeItsWalkHasBegun(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		f.commit(f.claimOne(), "old")
		f.send(event.Invalidation{All: true})
		f.mark(f.read(1))
		require.True(t, f.value("k").IsStale())
		f.walk()
		f.commit(f.claimOne(), "new")
		require.False(t, f.value("k").IsStale())
	})
}

func TestWaitCoversATagThatCameDuringAFirstRebuild(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.request("k", queue.Need{})
		r := f.claimOne()
		f.pass(time.Second)
		f.send(event.Invalidation{Tag: "team:1"})
		f.mark(f.read(1))
		asked := f.progress()
		require.False(t, f.progress().HasMarked(asked))

		f.pass(time.Second)
		f.commit(r, "old", "team:1")
		require.True(t, f.value("k").IsStale())
		require.True(t, f.progress().OwesFrom(asked))
		f.commit(f.claimOne(), "new", "team:1")
		require.True(t, f.progress().HasMarked(asked))
		require.False(t, f.progress().OwesFrom(asked))
	})
}
