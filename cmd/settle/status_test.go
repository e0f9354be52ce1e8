package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// An operator runs commands against a fleet whose aggregate "board" has one fresh
// key, two parked ones and a rejected event. Each text of a user's holds an escape.
type operator struct {
	t   *testing.T
	url string
}

func newOperator(t *testing.T) operator {
	server := testenv.StartRedis(t)
	w, err := worker.New(server.Client(), worker.Options{})
	require.NoError(t, err)
	w.Handle("board", handlers.JSON(func(_ context.Context, req handlers.Request) (string, error) {
		if strings.HasPrefix(req.Key, "bad") {
			return "", handlers.Permanent(errors.New("no such\n\x1b[31mcolumn"))
		}
		return req.Key, nil
	}), worker.Debounce(0), worker.KeyPattern(`good|bad.*`))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(t.Context())) })
	t.Cleanup(running.Wait)

	s := store.New(server.Client(), "")
	for _, key := range []string{"good", "bad", "bad\x1b[2J", "unfit\x1b[2J"} {
		_, err := delivery.Emit(t.Context(), s, []event.Invalidation{{Aggregate: "board", Key: key, Reason: "\x1b[2J"}}, 0)
		require.NoError(t, err)
	}
	require.NoError(t, registry.NewReporter(s).Report(t.Context(), registry.Feed{Kind: "outbox", Name: "main", Lag: 12, Error: "\x1b[2J"}))
	testenv.Until(t, "every event has had its effect", func() bool {
		stats, err := queue.Of(s, "board").Stats(t.Context())
		return err == nil && w.Ready() == nil && stats.Rebuilds == 1 && stats.Failing == 2 && stats.Rejected == 1
	})
	return operator{t, server.URL()}
}

func (o operator) run(wantCode int, args ...string) (stdout, stderr string) {
	o.t.Helper()
	var out, errs bytes.Buffer
	cmd := testenv.Command(o.t, o.url, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	_ = cmd.Run()
	require.Equal(o.t, wantCode, cmd.ProcessState.ExitCode(), "%v: %s", args, &errs)
	require.NotContains(o.t, out.String()+errs.String(), "\x1b", "%v lets a user's text act on the terminal", args)
	return out.String(), errs.String()
}

func (o operator) expect(pattern string, args ...string) {
	o.t.Helper()
	stdout, _ := o.run(0, args...)
	require.Regexp(o.t, "(?m)"+pattern, stdout)
}

func operatorJSON[T any](o operator, args ...string) (value T) {
	o.t.Helper()
	stdout, _ := o.run(0, append(args, "--json")...)
	require.NoError(o.t, json.Unmarshal([]byte(stdout), &value))
	return value
}

func TestOperatorSeesWhyAValueIsOld(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.expect(`^board +failing +3 +0 +2 +0 +2 +\S+s +3 +1 +1\n(.*\n)*board .*no such(.*\n)*outbox +main +12 (.*\n)*WORKER`, "status")
	o.expect(`^state +parked\n(.*\n)*error .*no such`, "inspect", "board", "bad\x1b[2J")
	o.expect(`^board +"bad\\x1b\[2J" +parked +1 .*no such`, "failing")
	o.expect(`^board .*does not fit`, "rejected", "board")

	require.EqualValues(t, 2, operatorJSON[ops.Status](o, "status").Aggregates[0].Failing)
	require.Equal(t, ops.Fresh, operatorJSON[ops.Inspection](o, "inspect", "board", "good").State)
	require.Len(t, operatorJSON[[]ops.Inspection](o, "failing", "board"), 2)
	require.Len(t, operatorJSON[[]ops.Rejection](o, "rejected"), 1)

	_, stderr := o.run(0, "failing", "--limit", "1")
	require.Contains(t, stderr, "board has 2 failing keys")
	o.run(exitUsage, "failing", "--limit", "0")
	_, stderr = o.run(exitFailure, "inspect", "board")
	require.Contains(t, stderr, "the key is missing")
}

func TestStatusPutsTroubleFirstAndSaysWhatThePageSays(t *testing.T) {
	printed := formatStatus(ops.Status{
		Warnings:    []string{"Redis is full"},
		LostWorkers: []ops.Worker{{ID: "crashed"}},
		Aggregates: []ops.Aggregate{
			{Name: "board", Health: ops.HealthWorking, Lanes: ops.Lanes{Awaited: 1, Events: 2, Retries: 3, Bulk: 4, Tenants: 5}},
			{Name: "report", Health: ops.HealthBreakerOpen, Unretried: []ops.Failure{{Key: " 7", Error: "no such user"}}},
		},
		Routes:   []ops.Feed{{Name: "solves", Down: true, LagUnknown: true, Error: "no process runs it"}},
		Outboxes: []ops.Feed{{Name: "main", Gaps: []string{"a trigger is disabled"}}},
	})
	for _, pattern := range []string{
		`\ANEEDS ATTENTION\nRedis is full\nroute solves: no process runs it\noutbox main can miss changes: a trigger is disabled\n1 of 2 aggregates`,
		`^report +breaker open .*\nboard +working`, `^report +" 7" .*no such user`, `^board +1 +2 +3 +4 +5$`,
		`^route +solves +unknown`, `^LOST WORKER.*\ncrashed`,
	} {
		require.Regexp(t, "(?m)"+pattern, printed)
	}
}

func TestOperatorPausesAndPurges(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	_, stderr := o.run(exitFailure, "pause", "bord")
	require.Contains(t, stderr, `did you mean "board"?`)
	o.run(exitUsage, "pause", "board", "good")

	o.expect(`^Paused board\.$`, "pause", "board")
	o.expect(`already paused`, "pause", "board")
	o.expect(`^board +paused`, "status")
	require.Equal(t, pauseResult{"board", false, true}, operatorJSON[pauseResult](o, "resume", "board"))

	o.expect(`^Purged 0 keys`, "purge", "board", "")
	o.expect(`^Purged 1 key of board\.$`, "purge", "board", "good")
	require.Equal(t, ops.Purged{Aggregate: "board", Keys: 2}, operatorJSON[ops.Purged](o, "purge", "board"))
	o.expect(`^No failing keys\.$`, "failing")
	o.expect(`^\[\]$`, "failing", "--json")
}
