package queue_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
)

func keysOf(claimed queue.Claimed) (keys []string) {
	for _, r := range slices.Concat(claimed.Calls...) {
		keys = append(keys, r.Key)
	}
	return keys
}

func TestResentClaimReturnsItsKeysAndNoOthers(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("")
		f.invalidate("k")
		sent := f.newClaim(10)
		require.Equal(t, []string{"", "k"}, keysOf(f.take(f.queue, sent)))

		f.invalidate("later")
		require.Equal(t, []string{"", "k"}, keysOf(f.take(f.queue, sent)))
		require.Equal(t, "later", f.claimOne().Key)

		f.invalidate("last")
		require.Empty(t, keysOf(f.take(f.queue, sent)), "a copy that a newer claim overtook takes nothing")
	})
}

func TestResentCommitHasOneEffectAndTheSameOutcome(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.clock.resends = func() bool { return true }
		for i, outcome := range []string{queue.Stored, queue.Unchanged} {
			f.invalidate("k")
			result := &queue.Result{Data: []byte("v"), Dependents: []delivery.Dependent{{Invalidation: event.Invalidation{Aggregate: "total"}}}}
			require.Equal(t, outcome, f.end(queue.Ending{Rebuild: f.claimOne(), Result: result}))
			require.EqualValues(t, i+1, f.stats().Rebuilds)
		}
		require.Len(t, f.notices(state.ID{}), 1)
		require.EqualValues(t, 1, f.stats().Outgoing)
	})
}

func TestCommitAfterTheLeaseIsFencedThoughNobodyHasTakenTheKey(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		r := f.claimOne()
		f.pass(lease + time.Millisecond)
		require.Equal(t, queue.Fenced, f.commit(r, "v"))
		require.Nil(t, f.value("k"))
	})
}

func TestKeysOfADeadWorkerGoToAnother(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("done")
		f.invalidate("left")
		f.commit(f.claim()[0], "v")
		f.pass(lease + time.Millisecond)
		f.take(f.peer, f.newClaim(10)) // finds the lease ended
		require.Equal(t, []string{"left"}, keysOf(f.take(f.peer, f.newClaim(10))))
	})
}

func TestEventThatComesBetweenAClaimAndItsCommitCostsOnlyThatKeyASecondRound(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("hot")
		f.invalidate("quiet")
		var endings []queue.Ending
		for _, r := range f.claim() {
			endings = append(endings, queue.Ending{Rebuild: r, Result: new(queue.Result)})
			endings[len(endings)-1].Result.Seal()
		}
		f.invalidate("hot")
		f.clock.meanwhile = []func(){nil, func() {
			require.NotNil(t, f.value("quiet"))
			require.Nil(t, f.value("hot"))
		}}
		_, _, err := f.queue.Send(f.ctx, endings, queue.Claim{})
		require.NoError(t, err)
		require.Empty(t, f.clock.meanwhile)
		require.True(t, f.value("hot").IsStale())
		require.False(t, f.value("quiet").IsStale())
	})
}
