package ops_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestStatusCountsEachKindOfWork(t *testing.T) {
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		f := newFleet(t, rdb)
		release := make(chan struct{})
		defer close(release)
		byKey := handlers.Func(func(ctx context.Context, req handlers.Request) (handlers.Result, error) {
			return map[byte]handlers.Handler{
				'g': succeed, 'b': fail(handlers.Permanent(errors.New("no such column"))), 's': hold(release),
			}[req.Key[0]].Rebuild(ctx, req)
		})
		f.run(worker.Options{Concurrency: 2}, func(w *worker.Worker) {
			w.Handle("board", byKey, worker.Debounce(0), worker.KeyPattern(`[gbs].*`))
			w.Handle("report", succeed)
		})
		f.emit("board", "good", "bad", "unfit")
		f.awaitCounts(func(a ops.Aggregate) bool { return a.RebuildsTotal == 1 && a.Failing == 1 })
		f.emit("board", "slow1", "slow2", "slow3", "slow4", "slow5")
		status := f.awaitCounts(func(a ops.Aggregate) bool { return a.Running == 2 && a.Pending == 6 && a.OldestWait > 0 })

		require.Equal(t, []ops.Aggregate{{
			Name: "board", Health: ops.HealthFailing, Lanes: ops.Lanes{Events: 3}, Workers: 1, Keys: 7, Pending: 6, Runnable: 3, Running: 2, Failing: 1, Rejected: 1,
			OldestWait: status.Aggregates[0].OldestWait, LastError: "permanent failure: no such column", EventsTotal: 7, RebuildsTotal: 1,
		}, {Name: "report", Health: ops.HealthSettled, Workers: 1}}, status.Aggregates)
		require.Len(t, status.Workers, 1)
		require.Equal(t, []string{"board", "report"}, status.Workers[0].Aggregates)
		require.Equal(t, 2, status.Workers[0].Slots)
	})
}

func TestStatusShowsEventsThatWaitForAWorker(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(succeed)()
	f.emit("board", "1", "2", "3")
	status := f.awaitCounts(func(a ops.Aggregate) bool { return a.OldestWait > 0 })
	require.Empty(t, status.Workers)
	require.Zero(t, status.Aggregates[0].Workers)
	require.EqualValues(t, 3, status.Aggregates[0].Backlog)
}

func TestStatusListsRoutesAndOutboxesAndNoNull(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	statusJSON := func() string {
		status, err := f.Status(t.Context())
		require.NoError(t, err)
		data, err := json.Marshal(status)
		require.NoError(t, err)
		return string(data)
	}
	require.JSONEq(t, `{"namespace":"settle","workers":[],"aggregates":[],"routes":[],"outboxes":[]}`, statusJSON())

	require.NoError(t, registry.NewReporter(f.store).Report(t.Context(), registry.Feed{Kind: "route", Name: "solves", Lag: 3, OldestWait: 1500 * time.Millisecond}))
	require.NoError(t, registry.NewReporter(f.store).Report(t.Context(), registry.Feed{Kind: "outbox", Name: "main", Error: "refused"}))
	require.JSONEq(t, `{"namespace":"settle","workers":[],"aggregates":[],
		"routes":[{"name":"solves","lag":3,"oldest_wait_seconds":1.5}],
		"outboxes":[{"name":"main","lag":0,"oldest_wait_seconds":0,"error":"refused"}]}`, statusJSON())
}

func TestDamagedAggregateDoesNotHideTheOthers(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.run(worker.Options{}, func(w *worker.Worker) {
		w.Handle("board", succeed)
		w.Handle("report", succeed)
	})()
	f.emit("report", "1")
	require.NoError(t, f.rdb.Set(t.Context(), "settle:{board}:events", "oops", 0).Err())

	status, err := f.Status(t.Context())
	require.NoError(t, err)
	require.Contains(t, status.Aggregates[0].Error, "WRONGTYPE")
	require.EqualValues(t, 1, status.Aggregates[1].Backlog)
}

func TestListsGiveTheNewestAndTheTotal(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t).Client())
	f.board(fail(handlers.Permanent(errors.New("no such column"))), worker.Debounce(0), worker.KeyPattern(`\d+`))
	for _, key := range []string{"1", "2", "3"} {
		f.emit("board", "x"+key, key)
		f.await(key, ops.Parked)
	}

	failing, err := f.Failing(t.Context(), "board", 2)
	require.NoError(t, err)
	require.EqualValues(t, 3, failing.Total)
	require.Len(t, failing.Items, 2)
	require.Equal(t, "3", failing.Items[0].Key)
	require.True(t, strings.HasSuffix(failing.Items[0].Error, "no such column"))

	rejected, err := f.Rejected(t.Context(), "board", 2)
	require.NoError(t, err)
	require.EqualValues(t, 3, rejected.Total)
	require.Len(t, rejected.Items, 2)
	require.Contains(t, rejected.Items[0].Cause, `"x3" does not fit`)

	for _, limit := range []int{0, ops.MaxLimit + 1} {
		_, err = f.Failing(t.Context(), "board", limit)
		require.ErrorIs(t, err, event.ErrInvalid)
	}
}
