package client_test

import (
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// follow runs a watch that takes no update until the test receives the last.
func (a *app) follow(watch func(client.WatchOption) iter.Seq2[client.Update, error]) <-chan client.Update {
	a.Helper()
	ready, updates, done := make(chan string, 1), make(chan client.Update), make(chan struct{})
	go func() {
		defer close(done)
		for update, err := range watch(client.OnReady(func(cursor string) { ready <- cursor })) {
			assert.NoError(a, err)
			select {
			case updates <- update:
			case <-a.Context().Done():
			}
		}
	}()
	a.Cleanup(func() { <-done })
	testenv.Receive(a, ready)
	return updates
}

func (a *app) watch(c *client.Client, opts ...client.WatchOption) <-chan client.Update {
	a.Helper()
	return a.follow(func(ready client.WatchOption) iter.Seq2[client.Update, error] {
		return c.Watch(a.Context(), board, append(opts, ready)...)
	})
}

func (a *app) watchKey(key string) <-chan client.Update {
	a.Helper()
	return a.follow(func(ready client.WatchOption) iter.Seq2[client.Update, error] {
		return a.WatchKeys(a.Context(), []client.Ref{{Aggregate: board, Key: key}}, client.WithValues(), ready)
	})
}

func TestANamedKeyIsBuiltOnConnectAndEndsOnItsLatestValue(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work()
		updates := a.watchKey("k")
		last := testenv.Receive(a, updates)
		require.Equal(a, "0", string(last.Data))
		require.Equal(a, last.Version, testenv.Receive(a, a.watchKey("k")).Version)
		for range 20 {
			a.change("k")
			a.change("other")
		}
		for string(last.Data) != "39" && string(last.Data) != "40" {
			next := testenv.Receive(a, updates)
			require.Equal(a, "k", next.Key)
			require.Greater(a, next.Version, last.Version)
			last = next
		}
	})
}

func TestAWatchResumesOnAnotherNodeOrIsReset(t *testing.T) {
	onBoth(t, func(a *app) {
		a.work()
		updates := a.watch(a.Client)
		a.read("a", client.After(a.change("a")))
		cursor := testenv.Receive(a, updates).Cursor
		a.read("b", client.After(a.change("b")))

		resumed := a.watch(client.New(a.rdb), client.Resume(cursor))
		a.change("c")
		require.Equal(a, "b", testenv.Receive(a, resumed).Key)
		require.Equal(a, "c", testenv.Receive(a, resumed).Key)

		// Or the trim could open a gap for this node too, which is a second reset.
		require.Equal(a, "b", testenv.Receive(a, updates).Key)
		require.Equal(a, "c", testenv.Receive(a, updates).Key)
		require.NoError(a, a.rdb.XTrimMaxLen(a.Context(), "settle:{board}:rebuilt", 1).Err())
		for _, bad := range []string{cursor, "garbage", "99999999999999-0"} {
			updates := a.watch(a.Client, client.Resume(bad))
			require.True(a, testenv.Receive(a, updates).Reset, bad)
			a.change("d")
			require.Equal(a, "d", testenv.Receive(a, updates).Key)
			a.read("d", client.Fresh())
		}
	})
}

func TestAWatcherThatStopsReadingEndsRightAndDelaysNoOther(t *testing.T) {
	t.Parallel()
	for _, keys := range []int{500, 2000} { // within a mailbox, and past it
		t.Run(strconv.Itoa(keys), func(t *testing.T) {
			a := newApp(t, testenv.StartRedis(t).Client())
			a.work()
			stalled, prompt := a.watch(a.Client), a.watchKey("0")
			for range 10_000 / keys {
				a.changeKeys(keys)
				for want := strconv.FormatInt(a.source.Load(), 10); string(testenv.Receive(t, prompt).Data) != want; {
					t.Log("an older version came first")
				}
			}

			want := map[string]int64{}
			for i := range keys {
				value, err := a.Get(t.Context(), board, strconv.Itoa(i))
				require.NoError(t, err)
				want[strconv.Itoa(i)] = value.Version
			}
			taken := 0
			for ; len(want) > 0; taken++ {
				update := testenv.Receive(t, stalled)
				if update.Reset {
					require.Equal(t, 2000, keys, "a reset with room in the mailbox")
					return
				}
				if want[update.Key] == update.Version {
					delete(want, update.Key)
				}
			}
			require.LessOrEqual(t, taken, 2*keys+1, "it did not skip to the newest versions")
		})
	}
}

func TestAWatchedKeyOutlivesItsTTLAndAFlush(t *testing.T) {
	inBubble(t, func(a *app) {
		a.work(worker.Lazy(), worker.TTL(2*time.Second))
		whole, updates := a.watch(a.Client), a.watchKey("k")
		testenv.Receive(a, updates)
		testenv.Receive(a, whole)
		time.Sleep(10 * time.Second)
		a.change("k")
		require.Equal(a, "1", string(testenv.Receive(a, updates).Data))
		testenv.Receive(a, whole)

		require.NoError(a, a.rdb.FlushAll(a.Context()).Err())
		a.change("k")
		require.Equal(a, "2", string(testenv.Receive(a, updates).Data))
		require.True(a, testenv.Receive(a, whole).Reset)
	})
}
