package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// tryMark adds an event, and marks it unless that has to wait.
func (f *fixture) tryMark(inv event.Invalidation) (isMarked bool) {
	id := f.send(inv)
	ctx, cancel := context.WithTimeout(f.ctx, 200*time.Millisecond)
	defer cancel()
	_, err := f.peer.MarkUpTo(ctx, id, parse)
	return err == nil
}

func TestEventsCannotStarveACommit(t *testing.T) {
	for name, c := range map[string]struct {
		inv       event.Invalidation
		size      int
		mostTries int
	}{
		"a small value": {event.Invalidation{Key: "k"}, 1, 3},
		"a large value": {event.Invalidation{Key: "k"}, 1 << 16, 2},
		"a hot tag":     {event.Invalidation{Tag: "hot"}, 1, 2},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, atOnce, func(t *testing.T, f *fixture) {
				f.invalidate("k")
				r, tries := f.claimOne(), 0
				f.clock.meanwhile = slices.Repeat([]func(){func() {
					tries++
					f.pass(time.Millisecond)
					f.tryMark(c.inv)
				}}, 10)
				require.Equal(t, queue.Stored, f.commit(r, strings.Repeat("x", c.size), "hot"))
				f.clock.meanwhile = nil
				require.LessOrEqual(t, tries, c.mostTries)
				require.True(t, f.value("k").IsStale())
				require.True(t, f.tryMark(c.inv), "the key is free again")
			})
		})
	}
}

func TestADeadWorkersReservationLapses(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		const field = "\xffreserved:k"
		f.invalidate("k")
		f.claimOne()
		require.NoError(t, f.rdb.HSet(f.ctx, prefix+"state", field, f.clock.now.Add(time.Second).UnixMilli()).Err())
		require.False(t, f.tryMark(event.Invalidation{Key: "k"}))
		f.pass(time.Second)
		require.True(t, f.tryMark(event.Invalidation{Key: "k"}))
		require.False(t, f.rdb.HExists(f.ctx, prefix+"state", field).Val())
	})
}

func TestAWaitSeesAnEventThatWasMarkedTogetherWithALaterOne(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.invalidate("k")
		f.commit(f.claimOne(), "old")
		require.NoError(t, f.queue.Prolong(f.ctx, "k", f.value("k")))
		f.emit("k")
		first := f.progress()
		f.pass(time.Second)
		r := f.claimOne()
		f.emit("k")
		f.mark(f.read(2))
		require.True(t, f.progress().OwesFrom(first))
		f.commit(r, "new")
		require.False(t, f.progress().OwesFrom(first))
	})
}

func TestAWaitSeesAnEventWhoseIDIsAheadOfTheClock(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.pass(time.Hour)
		f.emit("k")
		f.pass(-time.Hour)
		first := f.progress()
		f.pass(time.Second)
		f.mark(f.read(1))
		require.True(t, f.progress().OwesFrom(first))
	})
}

func TestAResentClaimLeavesNoCallUnderTheCap(t *testing.T) {
	capped := atOnce
	capped.Concurrency = 2
	onBoth(t, capped, func(t *testing.T, f *fixture) {
		f.invalidate("a")
		f.invalidate("b")
		claim := f.newClaim(2)
		f.take(f.queue, claim)
		claim.Size = 2
		for _, r := range slices.Concat(f.take(f.queue, claim).Calls...) {
			f.commit(r, "x")
		}
		f.invalidate("c")
		f.invalidate("d")
		require.Len(t, f.claim(), 2)
	})
}

// storeTagged stores that many keys, each with the tag that tagOf gives.
func (f *fixture) storeTagged(count int, tagOf func(i int) string) {
	for i := range count {
		f.invalidate(strconv.Itoa(i))
		f.commit(f.claimOne(), "x", tagOf(i))
	}
}

func TestAFreshReadSeesTheWalkOfATagThatItsKeyHasJustGot(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.storeTagged(100, func(int) string { return "big" })
		f.send(event.Invalidation{Prefix: "unrelated"})
		f.mark(f.read(1))
		f.invalidate("k")
		r := f.claimOne()
		f.send(event.Invalidation{Tag: "big"})
		entries := f.read(1)
		f.clock.meanwhile = []func(){nil, func() { f.commit(r, "old", "big"); f.mark(entries) }}
		demand, err := queue.NewDemand(aggregate, "k", "", true)
		require.NoError(t, err)
		require.Equal(t, queue.Waiting, demand.Judge(f.request("k", queue.NeedOf([]*queue.Demand{demand}, nil))))
	})
}

func TestADamagedRecordLeavesNothingOwedForEver(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		f.storeTagged(1, func(int) string { return "tag" })
		f.invalidate("0")
		require.NoError(t, f.rdb.HSet(f.ctx, prefix+"state", "0", "junk").Err())
		require.Empty(t, f.claim())
		require.Nil(t, f.value("0"))
		require.Zero(t, f.rdb.Exists(f.ctx, prefix+"stale", prefix+"tagged").Val())
	})
}

func TestTagsWithTooManyKeysForOneMarkAreWalked(t *testing.T) {
	const tags, keysOfEach = 301, 70
	rdb := testenv.StartRedis(t).Client()
	f := newFixture(t.Context(), t, rdb, withClock(rdb), atOnce)
	defer f.reader.Close()
	for tag := range tags {
		var members []redis.Z // of keys that are gone, which a mark must look at all the same
		for key := range keysOfEach {
			members = append(members, redis.Z{Member: fmt.Sprintf("%d\xff%d-%d", tag, tag, key)})
		}
		require.NoError(t, rdb.ZAdd(f.ctx, prefix+"tagged", members...).Err())
		f.send(event.Invalidation{Tag: strconv.Itoa(tag)})
	}
	f.mark(f.read(tags))
	require.EqualValues(t, 1, f.stats().Walks)
}

func TestASlowClaimDoesNotPutBuiltAtInTheFuture(t *testing.T) {
	onBoth(t, atOnce, func(t *testing.T, f *fixture) {
		const delay = 200 * time.Millisecond
		f.invalidate("k")
		f.clock.meanwhile = []func(){func() { time.Sleep(delay) }} // as while Redis is dialled again
		began := time.Now()
		f.commit(f.claimOne(), "x")
		require.LessOrEqual(t, f.value("k").BuiltAt.Sub(f.clock.now), time.Since(began)-delay)
	})
}
