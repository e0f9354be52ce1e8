package fault

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

var (
	killReader = fault{name: "an aggregate's reader killed", hits: aReader, effect: history.Delays, inject: func(r *run, _ int) func() {
		aggregate, w := r.findReader()
		r.daemons[w].Kill()
		r.awaitAnotherReader(aggregate)
		return r.daemons[w].Start
	}}
	freezeReader = fault{name: "an aggregate's reader frozen", hits: aReader, effect: history.Delays | history.Freezes, inject: func(r *run, _ int) func() {
		aggregate, w := r.findReader()
		r.daemons[w].Signal(syscall.SIGSTOP)
		r.awaitAnotherReader(aggregate)
		return func() { r.daemons[w].Signal(syscall.SIGCONT) }
	}}
)

// findReader returns a busy aggregate that a mortal worker reads, and that worker. If the survivor reads them all, any will do.
func (r *run) findReader() (aggregate string, worker int) {
	live, err := registry.Workers(r.t.Context(), store.New(r.rdb, ""))
	require.NoError(r.t, err)
	for _, aggregate := range []string{board, storm, steady, slow} {
		consumers := r.rdb.XInfoConsumers(r.t.Context(), redisKey(aggregate, "events"), "settle").Val()
		if len(consumers) == 0 {
			continue
		}
		reader := slices.MinFunc(consumers, func(a, b redis.XInfoConsumer) int { return cmp.Compare(a.Idle, b.Idle) })
		for worker := survivor + 1; worker < workers; worker++ {
			if slices.ContainsFunc(live, func(w registry.Worker) bool { return w.ID == reader.Name && w.PID == r.daemons[worker].Process().Pid }) {
				return aggregate, worker
			}
		}
	}
	return board, survivor + 1
}

// awaitAnotherReader waits until the group has delivered an event that came after the fault.
func (r *run) awaitAnotherReader(aggregate string) {
	ctx, events := r.t.Context(), redisKey(aggregate, "events")
	now, err := r.rdb.Time(ctx).Result()
	require.NoError(r.t, err)
	// A blocked read may still be served for half a second.
	since := now.Add(time.Second).UnixMilli()
	testenv.Until(r.t, "another worker reads "+aggregate, func() bool {
		for _, group := range r.rdb.XInfoGroups(ctx, events).Val() {
			if id, _ := state.ParseID(group.LastDeliveredID); group.Name == "settle" && int64(id.Ms) > since {
				return true
			}
		}
		return false
	})
}
