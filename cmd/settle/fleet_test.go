package main_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

// change raises the app's data, and sends n events for key 1.
func (f *fleet) change(n int) event.Receipt {
	f.t.Helper()
	f.app.data.Add(1)
	pipe := f.client.Redis().Pipeline() // the client would fold them into one
	for range n - 1 {
		pipe.XAdd(f.t.Context(), &redis.XAddArgs{Stream: "settle:{board}:events", Values: []string{"key", "1"}})
	}
	_, err := pipe.Exec(f.t.Context())
	require.NoError(f.t, err)
	receipt, err := f.client.Invalidate(f.t.Context(), "board", "1")
	require.NoError(f.t, err)
	return receipt
}

func (f *fleet) eventsAdded() int64 {
	info, err := f.client.Redis().XInfoStream(f.t.Context(), "settle:{board}:events").Result()
	require.NoError(f.t, err)
	return info.EntriesAdded
}

func (f *fleet) notifications() int {
	n, err := f.client.Redis().XLen(f.t.Context(), "settle:{board}:rebuilt").Result()
	require.NoError(f.t, err)
	return int(n)
}

func TestABurstOverThreeProcessesCausesOneRebuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 2s, max_wait: 1m").start(3)
	var last event.Receipt
	for range 100 {
		last = f.change(20)
	}
	f.app.awaitCalls(t, 1) // before any read, since a miss would skip the debounce
	value := f.get("1", client.After(last))
	require.Equal(t, "/1=100", string(value.Data))
	require.False(t, value.Stale)
	require.Equal(t, 1, f.finalCalls())
	require.EqualValues(t, 2000, f.eventsAdded())
}

func TestChangesDuringARebuildCauseExactlyOneMore(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0").start(3)
	release := f.app.holdNext()
	f.change(1)
	f.app.awaitCalls(t, 1)
	var last event.Receipt
	for range 50 {
		last = f.change(10)
	}
	release()
	f.app.awaitCalls(t, 2)
	value := f.get("1", client.After(last))
	require.Equal(t, "/1=51", string(value.Data))
	require.False(t, value.Stale)
	require.Equal(t, 2, f.finalCalls())
}

func TestAKeyUnderConstantEventsAdvances(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 1m, max_wait: 200ms").start(3) // the key is never quiet
	testenv.Until(t, "three versions are stored", func() bool {
		f.change(1)
		return f.notifications() >= 3
	})
}

func TestAFrozenWorkerOverwritesNothingWhenItWakes(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0").start(1, "SETTLE_LEASE=1s")
	frozen := f.daemons[0]
	release := f.app.holdNext()
	f.change(1)
	f.app.awaitCalls(t, 1)
	frozen.Signal(syscall.SIGSTOP)
	release() // the old answer waits in the frozen worker's socket

	f.start(2)
	newer := f.get("1", client.After(f.change(1)))
	require.Equal(t, "/1=2", string(newer.Data))
	told := f.notifications()

	frozen.Signal(syscall.SIGCONT)
	frozen.Stop() // its drain includes the old rebuild
	last := f.get("1")
	newer.AsOf = last.AsOf
	require.Equal(t, newer, last)
	require.Equal(t, told, f.notifications())
}

func TestColdReadersOverThreeProcessesCauseOneRebuild(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "").start(3)
	release := f.app.holdNext()
	var (
		answers       [300]string
		sent, readers sync.WaitGroup
	)
	for i := range answers {
		sent.Add(1)
		readers.Go(func() {
			answers[i] = fmt.Sprint(fetchTraced(f.daemons[i%3].URL+"/v1/values/board/1?wait=30s", sync.OnceFunc(sent.Done)))
		})
	}
	sent.Wait()
	f.app.awaitCalls(t, 1)
	release()
	readers.Wait()
	require.Equal(t, []string{fmt.Sprint(http.StatusOK, "/1=0")}, slices.Compact(answers[:]))
	require.Equal(t, 1, f.finalCalls())
}

func TestAChangedQueryInvalidatesOnceAfterTheLastOldWorkerLeft(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "")
	const yaml = `
databases: {main: "sqlite::memory:"}
aggregates:
  board: {debounce: 0, sql: {database: main, query: "select 'old' || $1", args: ["{key}"], result: value}}
`
	f.yaml = yaml
	f.start(2)
	require.Equal(t, "old1", string(f.get("1").Data))
	before := f.eventsAdded()

	f.yaml = strings.Replace(yaml, "old", "new", 1)
	f.start(2)
	f.daemons[0].Stop()
	f.awaitHeartbeats()
	require.Equal(t, before, f.eventsAdded(), "an old worker is still there")
	require.Equal(t, "old1", string(f.get("1").Data))

	f.daemons[1].Stop()
	testenv.Until(t, "the key is rebuilt", func() bool { return string(f.get("1").Data) == "new1" })
	f.daemons[2].Stop()
	f.start(1)
	f.awaitHeartbeats()
	require.Equal(t, before+1, f.eventsAdded())
}

// awaitHeartbeats gives every worker a full round of its upkeep.
func (f *fleet) awaitHeartbeats() {
	s := store.New(f.client.Redis(), "settle")
	seen := map[string]map[int64]bool{}
	testenv.Until(f.t, "every worker has sent two more heartbeats", func() bool {
		workers, err := registry.Workers(f.t.Context(), s)
		require.NoError(f.t, err)
		done := len(workers) > 0
		for _, w := range workers {
			if seen[w.ID] == nil {
				seen[w.ID] = map[int64]bool{}
			}
			seen[w.ID][w.Seen.UnixMilli()] = true
			done = done && len(seen[w.ID]) >= 3
		}
		return done
	})
}
