package follow_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

// b reads the table too, but hears only from a.
const chain = `
aggregates:
  a: {debounce: 5ms, on_change: [{aggregate: b, key: '{key}'}], sql: &sql {database: main, result: value, args: ['{key}'], query: "select 1000000 / cents * 0 + cents from sales where shop = $1"}}
  b: {debounce: 5ms, sql: *sql}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a, key: '{shop}'}]}]}]`

func TestAThousandSettledReadsSeeTheirWrite(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table sales as select i as shop, 1 as cents from generate_series(1, 20) i", chain).install()
	daemons := []*testenv.Daemon{s.start(), s.start()}
	var writers errgroup.Group
	for shop := 1; shop <= 20; shop++ {
		writers.Go(func() error {
			for cents := 2; cents < 52; cents++ {
				s.db.MustExec("update sales set cents = $1 where shop = $2", cents, shop)
				if status, body := fetch(t, fmt.Sprintf("%s/v1/values/b/%d?settled=true&wait=30s", daemons[cents%2].URL, shop)); body != strconv.Itoa(cents) {
					return fmt.Errorf("shop %d wrote %d, and read %d %s", shop, cents, status, body)
				}
			}
			return nil
		})
	}
	require.NoError(t, writers.Wait())
}

func TestASettledReadNamesWhatItCannotGetPast(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, chain).install()
	daemon := s.start()
	require.Equal(t, "5", s.settled("b", "1"))
	requireNames := func(want string, patience time.Duration) {
		t.Helper()
		testenv.Until(t, "the error says "+want, func() bool {
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			_, err := s.client.Get(ctx, "b", "1", client.Settled())
			require.Error(t, err)
			return errors.Is(err, client.ErrUnsettled) && strings.Contains(err.Error(), want)
		})
	}

	_, _, err := s.settle("pause", "a")
	require.NoError(t, err)
	s.db.MustExec("update sales set cents = 0 where shop = 1")
	requireNames("a is paused", testenv.Patience)
	_, _, err = s.settle("resume", "a")
	require.NoError(t, err)
	requireNames(`a, which is failing: key "1": ERROR: division by zero`, 300*time.Millisecond)
	s.db.MustExec("update sales set cents = 7")
	_, stderr, err := s.settle("wait")
	require.NoError(t, err, stderr)
	require.Equal(t, "7", s.read("b", "1"))

	daemon.Stop()
	// A relay in a process of its own has no worker beside it, whose next file would show that it was removed.
	aggregates, outbox, _ := strings.Cut(s.yaml, "outbox:")
	databases, _, _ := strings.Cut(aggregates, "\n")
	s.yaml = databases + "\noutbox:" + outbox
	relay := s.start()
	s.yaml = aggregates
	s.start()
	require.Equal(t, "7", s.settled("b", "1"))
	testenv.Until(t, "only that relay is left", func() bool {
		paths, err := fleet.ReadPaths(t.Context(), store.New(s.client.Redis(), ""), fleet.FeedPasses)
		return err == nil && !slices.ContainsFunc(paths.All, func(path fleet.Path) bool { return path.Kind == fleet.OutboxDependency && path.Beside != nil })
	})
	relay.Stop()
	requireNames("outbox main is down", testenv.Patience)
	require.True(t, s.status().Outboxes[0].Down)
	_, stderr, err = s.settle("retire", "outbox", "main")
	require.NoError(t, err, stderr)
	require.Equal(t, "7", s.settled("b", "1"))

	s.yaml += "routes: [{name: chatter, channel: app, invalidate: [{aggregate: a, all: true}]}]"
	s.start()
	requireNames("route chatter reads Pub/Sub", testenv.Patience)
}

func TestACrowdOfSettledReadsAsksForFewBarriers(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, chain).install()
	s.start()
	s.settled("b", "1")
	asked := s.redis.Client().Subscribe(t.Context(), "settle:{@fleet}:barrier:asked")
	defer asked.Close()
	_, err := asked.Receive(t.Context())
	require.NoError(t, err)

	// Redis holds the first request until the whole crowd has come.
	require.NoError(t, s.redis.Process().Signal(syscall.SIGSTOP))
	var readers errgroup.Group
	var arrived sync.WaitGroup
	for range 1000 {
		arrived.Add(1)
		readers.Go(func() error {
			arrived.Done()
			_, err := s.client.Get(t.Context(), "b", "1", client.Settled())
			return err
		})
	}
	arrived.Wait()
	require.NoError(t, s.redis.Process().Signal(syscall.SIGCONT))
	require.NoError(t, readers.Wait())
	require.NoError(t, s.client.Redis().Publish(t.Context(), "settle:{@fleet}:barrier:asked", "end").Err())
	barriers := 0
	for testenv.Receive(t, asked.Channel()).Payload != "end" {
		barriers++
	}
	require.LessOrEqual(t, barriers, 10)
}

func TestASettledReadWaitsForAnOutboxThatRedisHasForgotten(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, chain).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	require.NoError(t, s.redis.Client().FlushAll(t.Context()).Err())
	require.Equal(t, "5", s.read("a", "1"))
	for cents := 6; cents < 12; cents++ {
		s.db.MustExec("update sales set cents = $1", cents)
		require.Equal(t, strconv.Itoa(cents), s.settled("a", "1"))
	}
}
