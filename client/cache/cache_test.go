package cache_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
)

const key = "k"

var errSource = errors.New("the database is down")

func onBoth(t *testing.T, test func(*testing.T, *redis.Client)) {
	t.Parallel()
	testenv.OnBoth(t, test)
}

func inBubble(t *testing.T, test func(*testing.T, *redis.Client)) {
	t.Parallel()
	testenv.InBubble(t, test)
}

// open returns a Cache that shares nothing but Redis with others, like one in another process.
func open(rdb redis.UniversalClient, ttl time.Duration, opts ...cache.Option) *cache.Cache[string] {
	return cache.New[string](client.New(rdb), "words", ttl, opts...)
}

// A source counts its loads, each of which takes a while, and waits for the gate if there is one.
type source struct {
	value string
	err   error
	takes time.Duration
	gate  chan struct{}
	loads atomic.Int64
}

func (s *source) load(ctx context.Context, _ string) (string, error) {
	s.loads.Add(1)
	time.Sleep(s.takes)
	if s.gate != nil {
		select {
		case <-s.gate:
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
	return s.value, s.err
}

func gated(value string) *source { return &source{value: value, gate: make(chan struct{})} }

func (s *source) awaitLoad(t *testing.T) {
	t.Helper()
	testenv.Until(t, "the loader runs", func() bool { return s.loads.Load() > 0 })
}

// fetch returns the value, or the error's text.
func fetch(ctx context.Context, c *cache.Cache[string], s *source) string {
	value, err := c.Fetch(ctx, key, s.load)
	if err != nil {
		return err.Error()
	}
	return value
}

func start(ctx context.Context, c *cache.Cache[string], s *source) <-chan string {
	result := make(chan string, 1)
	go func() { result <- fetch(ctx, c, s) }()
	return result
}

func TestFetchPutAndEvict(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		c, s := open(rdb, time.Hour), &source{value: "two\nlines"}
		require.Equal(t, s.value, fetch(t.Context(), c, s))
		require.Equal(t, s.value, fetch(t.Context(), open(rdb, time.Hour), s))
		require.NoError(t, c.Put(t.Context(), key, ""))
		require.Empty(t, fetch(t.Context(), c, s))
		require.EqualValues(t, 1, s.loads.Load())
		require.NoError(t, c.Evict(t.Context(), key))
		require.Empty(t, rdb.Keys(t.Context(), "*").Val())
		require.Equal(t, s.value, fetch(t.Context(), c, s))
	})
}

func TestNamesAndKeysDoNotCollide(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		for i, pair := range [][2]string{{"", ""}, {"a", ""}, {"", "a"}, {"a:b", "c"}, {"a", "b:c"}, {"{a}", "}"}, {"a", "{}"}} {
			got, err := cache.New[int](client.New(rdb), pair[0], 0).Fetch(t.Context(), pair[1], func(context.Context, string) (int, error) { return i, nil })
			require.NoError(t, err)
			require.Equal(t, i, got)
		}
		require.ErrorIs(t, open(rdb, 0).Put(t.Context(), "\xff", ""), event.ErrInvalid)
	})
}

func TestValuesLiveForTheirTTLOrForEver(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		for ttl, want := range map[time.Duration]string{time.Millisecond: "loaded", time.Minute: "loaded", 0: "put"} {
			c := open(rdb, ttl, cache.Timeout(0), cache.OnError(nil))
			require.NoError(t, c.Put(t.Context(), key, "put"))
			time.Sleep(time.Minute + time.Second)
			require.Equal(t, want, fetch(t.Context(), c, &source{value: "loaded", takes: time.Second}), "ttl %v", ttl)
		}
		for _, ttl := range []time.Duration{60, -time.Minute} {
			require.ErrorIs(t, open(rdb, ttl).Put(t.Context(), key, ""), event.ErrInvalid)
		}
	})
}

func TestAbsenceIsCachedForAShorterTime(t *testing.T) {
	for name, c := range map[string]struct {
		opts  []cache.Option
		loads int
	}{
		"a tenth of the TTL": {nil, 2},
		"as set":             {[]cache.Option{cache.AbsentTTL(time.Minute)}, 1},
		"not at all":         {[]cache.Option{cache.AbsentTTL(0)}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rdb *redis.Client) {
				words, s := open(rdb, 100*time.Second, c.opts...), &source{err: client.ErrAbsent}
				for range 3 {
					_, err := words.Fetch(t.Context(), key, s.load)
					require.ErrorIs(t, err, client.ErrAbsent)
					time.Sleep(9 * time.Second)
				}
				require.EqualValues(t, c.loads, s.loads.Load())
			})
		})
	}
}

func TestAFailedLoadLeavesNothingBehind(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		c := open(rdb, time.Hour)
		_, err := c.Fetch(t.Context(), key, (&source{value: "half", err: errSource}).load)
		require.ErrorIs(t, err, errSource)
		_, err = c.Fetch(t.Context(), key, func(context.Context, string) (string, error) { panic("boom") })
		require.ErrorContains(t, err, "boom")
		_, err = open(rdb, time.Hour, cache.Timeout(time.Millisecond)).Fetch(t.Context(), key, gated("").load)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, rdb.Keys(t.Context(), "*").Val())
		require.Equal(t, "whole", fetch(t.Context(), c, &source{value: "whole"}))
	})
}

func TestAnEntryOfAnotherShapeIsLoadedAgain(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		require.NoError(t, cache.New[int](client.New(rdb), "words", 0).Put(t.Context(), key, 7))
		c, s := open(rdb, 0, cache.OnError(nil)), &source{value: "seven"}
		require.Equal(t, "seven", fetch(t.Context(), c, s))
		require.Equal(t, "seven", fetch(t.Context(), c, s))
		require.EqualValues(t, 1, s.loads.Load())
	})
}

func TestWaitersWakeWhenALoadOfManyLeasesEnds(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		s, began := &source{value: "v", takes: 5123 * time.Millisecond}, time.Now()
		var readers sync.WaitGroup
		for range 3 {
			c := open(rdb, time.Hour, cache.Lease(time.Second))
			for range 5 {
				readers.Go(func() { assert.Equal(t, "v", fetch(t.Context(), c, s)) })
			}
		}
		readers.Wait()
		require.Equal(t, s.takes, time.Since(began))
		require.EqualValues(t, 1, s.loads.Load())
	})
}

func TestOneCallersCancellationDoesNotFailTheOthers(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		c, s := open(rdb, time.Hour), gated("v")
		ctx, cancel := context.WithCancel(t.Context())
		first := start(ctx, c, s)
		synctest.Wait()
		second := start(t.Context(), c, s)
		synctest.Wait()
		cancel()
		require.Contains(t, <-first, context.Canceled.Error())
		close(s.gate)
		require.Equal(t, "v", <-second)
		require.EqualValues(t, 1, s.loads.Load())
	})
}

func TestAPutDuringALoadWins(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		c, slow := open(rdb, time.Hour), gated("old")
		loading := start(t.Context(), c, slow)
		slow.awaitLoad(t)
		waiting := start(t.Context(), open(rdb, time.Hour), slow)
		require.NoError(t, open(rdb, time.Hour).Put(t.Context(), key, "new"))
		require.Equal(t, "new", testenv.Receive(t, waiting))
		close(slow.gate)
		require.Equal(t, "old", testenv.Receive(t, loading))
		require.Equal(t, "new", fetch(t.Context(), c, slow))
	})
}

func TestAnEvictDuringALoadWins(t *testing.T) {
	onBoth(t, func(t *testing.T, rdb *redis.Client) {
		c, slow := open(rdb, time.Hour), gated("old")
		loading := start(t.Context(), c, slow)
		slow.awaitLoad(t)
		require.NoError(t, open(rdb, time.Hour).Evict(t.Context(), key))
		close(slow.gate)
		require.Equal(t, "old", testenv.Receive(t, loading))
		require.Equal(t, "new", fetch(t.Context(), c, &source{value: "new"}))
	})
}

func TestAFetchAfterAnEvictWaitsOutTheOlderLoadAndIgnoresIt(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		c, slow, next := open(rdb, time.Hour), gated("old"), &source{value: "new"}
		start(t.Context(), c, slow)
		synctest.Wait()
		require.NoError(t, c.Evict(t.Context(), key))
		here, elsewhere := start(t.Context(), c, next), start(t.Context(), open(rdb, time.Hour), next)
		time.Sleep(20 * time.Second)
		require.Zero(t, next.loads.Load(), "the slow loader keeps its lease")
		close(slow.gate)
		require.Equal(t, "new", <-here)
		require.Equal(t, "new", <-elsewhere)
		require.EqualValues(t, 1, next.loads.Load())
	})
}

func TestAKeyReadSteadilyNeverMisses(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		const ttl = 10 * time.Second
		caches, s := []*cache.Cache[string]{open(rdb, ttl), open(rdb, ttl)}, &source{value: "v", takes: 300 * time.Millisecond}
		fetch(t.Context(), caches[0], s)
		for i, end := 0, time.Now().Add(5*ttl); time.Now().Before(end); i++ {
			began := time.Now()
			require.Equal(t, "v", fetch(t.Context(), caches[i%2], s))
			require.Zero(t, time.Since(began), "read %d waited for a load", i)
			time.Sleep(200 * time.Millisecond)
		}
		require.InDelta(t, 8, s.loads.Load(), 3, "between one and two loads a lifetime")
	})
}

func TestAFailedEarlyRefreshKeepsTheValueAndIsReported(t *testing.T) {
	inBubble(t, func(t *testing.T, rdb *redis.Client) {
		faults := make(chan error, 10)
		c := open(rdb, time.Minute, cache.OnError(func(err error) { faults <- err }))
		require.NoError(t, c.Put(t.Context(), key, "v"))
		time.Sleep(58 * time.Second)
		for range 5 {
			require.Equal(t, "v", fetch(t.Context(), c, &source{err: errSource}))
			synctest.Wait()
		}
		require.Len(t, faults, 1)
		require.ErrorIs(t, <-faults, errSource)
	})
}
