package worker_test

import (
	"context"
	"encoding/json"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestG1ChangesDuringARebuildCauseOneFollowUp(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p)
		f.start(p)
		f.invalidate("k")
		first := f.next(p)
		f.xadd(50, "key", "k", "reason", "late")
		f.marked()
		first.give("old")

		second := f.next(p)
		require.Equal(f, "late", second.Reason)
		require.Equal(f, 50, second.Events)
		require.Equal(f, "old", string(f.stored("k").Data))
		require.True(f, f.stored("k").IsStale(), "a follow-up is owed")
		second.give("new")
		f.settled()
		require.Equal(f, "new", string(f.stored("k").Data))
		require.False(f, f.stored("k").IsStale())
		require.Empty(f, p.runs)
	})
}

func TestG1AFailureKeepsTheOldValueAndIsRetried(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(p)
		f.invalidate("k")
		f.next(p).give("old")
		f.settled()
		f.emit(event.Invalidation{Key: "k", Reason: "edit"})
		f.next(p).fail(errSource)

		retry := f.next(p)
		require.Equal(f, 2, retry.Attempt)
		require.Equal(f, "edit", retry.Reason)
		require.Equal(f, "old", string(f.stored("k").Data))
		require.Equal(f, errSource.Error(), f.stats(board).LastError)
		retry.give("new")
		f.settled()
		require.Equal(f, "new", string(f.stored("k").Data))
		require.Zero(f, f.stats(board).Failing)
	})
}

func TestG2ABurstCausesOneRebuildHoweverManyWorkers(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		for range 10 {
			f.start(c, worker.Debounce(3*time.Second))
		}
		for range 10 { // in parts, or one read would fold it all with no debounce
			f.xadd(200, "key", "k")
			f.marked()
		}
		f.settled()
		require.Equal(f, 1, c.runs())
		require.Len(f, f.notifications(), 1)
		require.LessOrEqual(f, f.notifications()[0].Events, 2000)
	})
}

func TestG3AKeyUnderConstantEventsAdvances(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		f.start(c, worker.Debounce(time.Hour), worker.MaxWait(50*time.Millisecond))
		f.until("three rebuilds", func() bool {
			f.invalidate("k")
			return len(f.notifications()) >= 3
		})
	})
}

func TestG4ALeaseIsRenewedWhileItsHandlerRuns(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Lease = time.Second
		p := f.puppet()
		f.start(p)
		f.start(p)
		f.invalidate("k")
		only := f.next(p)
		f.invalidate("k")
		began := f.state("k").Until
		f.until("the lease is renewed past twice its length", func() bool { return f.state("k").Until > began+1500 })
		require.NoError(f, only.ctx.Err())
		require.Empty(f, p.runs, "a second owner")
		only.give("v")
		require.Equal(f, worker.Stored, f.report().Outcome)
	})
}

func TestG4TheContextEndsWhenTheLeaseIsTaken(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Lease = time.Second
		p := f.puppet()
		f.start(p)
		f.invalidate("k")
		r := f.next(p)
		// As Redis's clock would end it, if that jumped ahead.
		const leases = "settle:{board}:leases"
		require.NoError(f, f.rdb.ZAdd(f.Context(), leases, redis.Z{Score: 1, Member: f.rdb.ZRange(f.Context(), leases, 0, 0).Val()[0]}).Err())
		require.NoError(f, f.rdb.Publish(f.Context(), "settle:{board}:wake", "0").Err())
		testenv.Receive(f, r.ctx.Done())
		require.Equal(f, worker.Fenced, f.report().Outcome)
		require.Greater(f, f.next(p).Fence, r.Fence, "the change is still owed")
	})
}

// freezeBeforeCommit returns a worker that has a result for "k", and is cut off from Redis.
func (f *fleet) freezeBeforeCommit(p puppet) *member {
	f.Helper()
	f.opts.Lease = time.Second
	frozen := f.start(p)
	f.invalidate("k")
	late := f.next(p)
	frozen.cut.Store(true)
	late.give("overtaken")
	return frozen
}

func TestG5AFrozenWorkerCannotCommit(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		frozen := f.freezeBeforeCommit(p)
		f.start(p)
		f.next(p).give("current")
		require.Equal(f, worker.Stored, f.report().Outcome)
		frozen.cut.Store(false)
		require.Equal(f, worker.Fenced, f.report().Outcome)
		require.Equal(f, "current", string(f.stored("k").Data))
		require.Len(f, f.notifications(), 1)
	})
}

func TestG5AFrozenWorkerCannotCommitWhileItsSuccessorRuns(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		frozen := f.freezeBeforeCommit(p)
		f.opts.Lease = time.Minute
		f.start(p)
		successor := f.next(p)
		frozen.cut.Store(false)
		require.Equal(f, worker.Fenced, f.report().Outcome)
		require.Nil(f, f.stored("k"))
		successor.give("current")
		require.Equal(f, worker.Stored, f.report().Outcome)
		require.Len(f, f.notifications(), 1)
	})
}

func TestG5AVersionRisesAcrossAFlush(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.start(new(counter))
		f.invalidate("k")
		f.settled()
		before := f.stored("k").Version
		require.NoError(f, f.rdb.FlushAll(f.Context()).Err())
		require.NoError(f, f.rdb.ScriptFlush(f.Context()).Err())
		f.invalidate("k")
		f.settled()
		require.Greater(f, f.stored("k").Version, before)
	})
}

func TestG6ASubscriberThatReadsGetsTheAnnouncedVersion(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.start(new(counter), worker.Debounce(0))
		sub := f.rdb.Subscribe(f.Context(), "settle:{board}:rebuilt")
		defer func() { _ = sub.Close() }()
		_, err := sub.Receive(f.Context())
		require.NoError(f, err)
		for i := range 20 {
			f.emit(event.Invalidation{Key: "a\"\n/é", Reason: strconv.Itoa(i)})
			message, err := sub.ReceiveMessage(f.Context())
			require.NoError(f, err)
			var told event.Notification
			require.NoError(f, json.Unmarshal([]byte(message.Payload), &told))
			value := f.stored("a\"\n/é")
			require.Equal(f, event.Notification{
				Aggregate: board, Key: "a\"\n/é", Version: value.Version, BuiltAt: value.BuiltAt, Reason: strconv.Itoa(i), Events: 1,
			}, told)
		}
	})
}

func TestG6AnUnchangedResultKeepsItsVersionAndTellsNobody(t *testing.T) {
	onBoth(t, func(f *fleet) {
		type step struct {
			result handlers.Result
			err    error
			want   worker.Outcome
		}
		steps := make(chan step, 1)
		f.start(handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) {
			s := <-steps
			return s.result, s.err
		}), worker.Debounce(0))
		var version int64
		for i, s := range []step{
			{want: worker.Stored},
			{want: worker.Unchanged},
			{err: handlers.ErrAbsent, want: worker.Stored},
			{err: handlers.ErrAbsent, want: worker.Unchanged},
			{result: handlers.Result{Data: []byte("1")}, want: worker.Stored},
			{result: handlers.Result{Data: []byte("1"), ContentType: "text/plain; charset=utf-8"}, want: worker.Stored},
			{result: handlers.Result{Data: []byte("1"), ContentType: "text/plain; charset=utf-8", Changed: true}, want: worker.Stored},
		} {
			told := len(f.notifications())
			steps <- s
			f.invalidate("k")
			require.Equal(f, s.want, f.report().Outcome, "step %d", i)
			require.Equal(f, s.want == worker.Stored, f.stored("k").Version > version, "step %d", i)
			require.Equal(f, s.want == worker.Stored, len(f.notifications()) > told, "step %d", i)
			require.False(f, f.stored("k").IsStale())
			version = f.stored("k").Version
		}
	})
}

func TestG9AMalformedEventIsRejectedAndTheRestFlow(t *testing.T) {
	onBoth(t, func(f *fleet) {
		c := new(counter)
		f.start(c, worker.KeyPattern(`\d+`))
		f.xadd(1, "key", "abc")
		f.xadd(1, "key", "1", "all", "1")
		f.xadd(1, "_watermill_message_uuid", "u", "payload", "{")
		f.xadd(1, "key", "\xff")
		f.xadd(1, "_watermill_message_uuid", "u", "payload", `{"key": 9007199254740993}`)
		f.settled()
		require.Equal(f, []string{"9007199254740993"}, c.built())

		rejected, err := delivery.Rejected(f.Context(), f.store, board, 10)
		require.NoError(f, err)
		require.Len(f, rejected, 4)
		for _, want := range []string{"does not fit", "only one of", "not valid JSON", "not valid UTF-8"} {
			require.True(f, slices.ContainsFunc(rejected, func(r delivery.Rejection) bool { return strings.Contains(r.Cause, want) }), want)
		}
	})
}

func TestG9APanicOrAnExitIsAFailureLikeAnyOther(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.start(handlers.JSON(func(_ context.Context, req handlers.Request) (int, error) {
			switch req.Attempt {
			case 1:
				panic("boom")
			case 2:
				runtime.Goexit()
			}
			return req.Attempt, nil
		}))
		f.invalidate("k")
		require.ErrorContains(f, f.report().Err, "panicked: boom")
		f.settled()
		require.Equal(f, "3", string(f.stored("k").Data))
	})
}

func TestG9HungHandlersInEverySlotStopNoOtherAggregate(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Concurrency = 2
		hung, c := f.puppet(), new(counter)
		f.startWith(func(w *worker.Worker) {
			w.Handle("hung", hung, worker.Debounce(0), worker.Timeout(time.Hour))
			w.Handle(board, c, worker.Debounce(0))
		})
		for i := range 10 {
			f.emit(event.Invalidation{Aggregate: "hung", Key: strconv.Itoa(i)})
		}
		f.next(hung)
		f.next(hung)
		f.invalidate("a")
		f.invalidate("b")
		f.settled()
		require.Equal(f, 2, c.runs())
		require.Empty(f, hung.runs, "more rebuilds than slots")
	})
}

func TestG9AStormOnOneAggregateDoesNotQueueAnother(t *testing.T) {
	onBoth(t, func(f *fleet) {
		f.opts.Concurrency = 4
		storm, quiet := f.puppet(), f.puppet()
		f.startWith(func(w *worker.Worker) {
			w.Handle("storm", storm, worker.Debounce(0))
			w.Handle(board, quiet, worker.Debounce(0))
		})
		var invs []event.Invalidation
		for i := range 200 {
			invs = append(invs, event.Invalidation{Aggregate: "storm", Key: strconv.Itoa(i)})
		}
		_, err := f.client.Emit(f.Context(), invs...)
		require.NoError(f, err)
		running := []*run{f.next(storm), f.next(storm), f.next(storm), f.next(storm)}
		for _, key := range []string{"a", "b", "c"} {
			f.invalidate(key)
		}
		f.next(quiet)
		// Freed slots go to whoever holds fewest, not to the longest queue.
		f.until("the quiet aggregate gets its half", func() bool {
			if len(running) > 0 {
				running[0].give("v")
				running = running[1:]
			}
			for len(storm.runs) > 0 {
				running = append(running, <-storm.runs)
			}
			return len(quiet.runs) > 0
		})
		require.Greater(f, f.stats("storm").Pending, int64(100))
	})
}

func TestG9ABrokenStreamStopsNoOtherAggregate(t *testing.T) {
	onBoth(t, func(f *fleet) {
		require.NoError(f, f.rdb.Set(f.Context(), "settle:{broken}:events", "not a stream", 0).Err())
		c := new(counter)
		f.startWith(func(w *worker.Worker) {
			w.Handle("broken", c)
			w.Handle(board, c, worker.Debounce(0))
		})
		f.invalidate("k")
		f.settled()
		require.Equal(f, 1, c.runs())
	})
}
