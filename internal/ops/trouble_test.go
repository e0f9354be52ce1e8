package ops_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func (f fleet) status() ops.Status {
	f.tb.Helper()
	status, err := f.Status(f.tb.Context())
	require.NoError(f.tb, err)
	return status
}

func TestRefreshThatDoesNotStartIsOverdue(t *testing.T) {
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) {
		f := newFleet(t, rdb)
		stop := f.board(succeed, worker.Debounce(0), worker.Refresh(time.Minute), worker.TTL(time.Hour))
		f.emit("board", "42")
		found := f.await("42", ops.Fresh)
		require.WithinDuration(t, found.BuiltAt.Add(time.Minute), found.RefreshAt, 5*time.Second)

		stop()
		time.Sleep(3 * time.Minute)
		require.Regexp(t, `^The refresh is 2m\ds overdue\. No live worker`, f.await("42", ops.Overdue).Detail)
	})
}

func TestWorkerIsLostOnlyIfItFallsSilentWithoutLeaving(t *testing.T) {
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) {
		f := newFleet(t, rdb)
		beat := func(id string) {
			_, err := registry.Heartbeat(t.Context(), f.store, &registry.Worker{ID: id}, nil, false)
			require.NoError(t, err)
		}
		lost := func() (ids []string) {
			for _, w := range f.status().LostWorkers {
				ids = append(ids, w.ID)
			}
			return ids
		}
		f.board(succeed)()
		beat("crashed")
		beat("frozen")
		require.Empty(t, lost())

		time.Sleep(10 * time.Second)
		require.Equal(t, []string{"crashed", "frozen"}, lost(), "with no worker left to notice")
		stop := f.board(succeed)
		require.Equal(t, []string{"crashed", "frozen"}, lost(), "once another has taken them out of the registry")
		beat("frozen")
		require.Equal(t, []string{"crashed"}, lost())
		require.Contains(t, f.status().Warnings[0], "the worker crashed fell silent")

		stop()
		time.Sleep(16 * time.Minute)
		require.Empty(t, f.status().Warnings)
	})
}

func TestAWorkerThatIsBackEndsTheAlarmUnlessItKeepsCrashing(t *testing.T) {
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) {
		f := newFleet(t, rdb)
		start := func(id string) {
			time.Sleep(10 * time.Second)
			_, err := registry.Heartbeat(t.Context(), f.store, &registry.Worker{ID: id, Started: time.Now()}, nil, true)
			require.NoError(t, err)
		}
		start("first")
		start("second")
		require.Empty(t, f.status().Warnings)
		require.True(t, f.status().LostWorkers[0].Replaced)
		start("third")
		require.Contains(t, f.status().Warnings[0], "the worker first fell silent 20s ago")
	})
}

func TestFeedThatFallsSilentStaysListedAsDown(t *testing.T) {
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) {
		f := newFleet(t, rdb)
		require.NoError(t, registry.NoteDependency(t.Context(), f.store, registry.Dependency{Kind: registry.RouteDependency, Name: "solves"}))
		require.NoError(t, registry.NewReporter(f.store).Report(t.Context(), registry.Feed{Kind: registry.RouteDependency, Name: "solves"}))
		require.False(t, f.status().Routes[0].Down)
		for _, silence := range []time.Duration{10 * time.Second, time.Hour} {
			time.Sleep(silence)
			require.True(t, f.status().Routes[0].Down, silence)
		}
	})
}

func TestFailureThatOnlyAReaderSawLeavesATraceUntilTheKeyIsBuilt(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	var isMended atomic.Bool
	f.board(handlers.JSON(func(context.Context, handlers.Request) (int, error) {
		if isMended.Load() {
			return 1, nil
		}
		return 0, errors.New("no such user")
	}), worker.Debounce(0))
	for i := range 7 {
		_, err := client.New(f.rdb).Get(t.Context(), "board", fmt.Sprint(i))
		require.ErrorIs(t, err, client.ErrRebuildFailed)
	}
	board := f.awaitCounts(func(a ops.Aggregate) bool { return a.Failing == 0 }).Aggregates[0]
	require.Equal(t, ops.HealthWarning, board.Health)
	require.Len(t, board.Unretried, 5)
	require.Equal(t, "6", board.Unretried[0].Key)
	require.Equal(t, "no such user", f.await("6", ops.Missing).Error)

	isMended.Store(true)
	f.emit("board", "6")
	require.Empty(t, f.await("6", ops.Fresh).Error)
	require.Len(t, f.status().Aggregates[0].Unretried, 4)
}

func TestTheTraceOfFailuresLapsesWithTheTTLAndGoesWithAPurge(t *testing.T) {
	f, ctx := newFleet(t, testenv.StartRedis(t).Client()), t.Context()
	f.board(handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 0, errors.New("no such user") }), worker.TTL(time.Minute))
	_, err := client.New(f.rdb).Get(ctx, "board", "7")
	require.ErrorIs(t, err, client.ErrRebuildFailed)
	left := f.rdb.PTTL(ctx, "settle:{board}:failed").Val()
	require.Positive(t, left)
	require.LessOrEqual(t, left, time.Minute)

	require.NoError(t, queue.Of(store.New(f.rdb, ""), "board").PurgeAll(ctx, func(int) {}))
	require.Empty(t, f.status().Aggregates[0].Unretried)
}

func TestReplicasThatDifferOnlyInATimingDisagree(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed, worker.Debounce(time.Second))
	f.board(succeed, worker.Debounce(time.Second))
	require.Empty(t, f.status().Aggregates[0].Warnings)

	stop := f.board(succeed, worker.Debounce(2*time.Second))
	require.Contains(t, f.status().Aggregates[0].Warnings[0], "disagree on its policy")
	require.Contains(t, f.await("42", ops.Missing).Detail, "Replicas disagree")
	stop()
	require.Empty(t, f.status().Aggregates[0].Warnings)
}

func TestStatusAndInspectSayThatRedisIsAReplica(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed)()
	host, port, err := net.SplitHostPort(testenv.StartRedis(t, "--requirepass", "so that it never syncs").Addr)
	require.NoError(t, err)
	require.NoError(t, f.rdb.Do(t.Context(), "replicaof", host, port).Err())

	require.Contains(t, f.status().Warnings[0], "read-only, since it is a replica")
	require.Contains(t, f.await("42", ops.NoWorker).Detail, "read-only, since it is a replica")
}
