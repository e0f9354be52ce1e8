package fault

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// A fault is one kind of trouble. inject runs on the test's goroutine; so does
// the heal that it returns, if any, once the fault has lasted its time.
type fault struct {
	name   string
	hits   target
	effect history.Effect
	only   string // the one aggregate that it may harm
	lasts  time.Duration
	inject func(r *run, worker int) (heal func())
}

// A round has at most one fault for each target.
type target int

const (
	anyWorker target = iota
	mortalWorker
	everyMortalWorker
	theRedis
	theSource
	theDatabase
	redisAndDatabase
	aReader // whichever worker that is, with no other fault on any worker or on Redis
)

const loss = history.Delays | history.Replays | history.Loses

// pastLease is long enough for another worker to take a key over.
const pastLease = lease * 17 / 10

// markCall matches a script that moves a cursor.
var markCall = regexp.MustCompile(`(?s)evalsha.*hincrby.*cursor`)

var (
	kill = fault{name: "kill -9", hits: mortalWorker, effect: history.Delays, lasts: lease / 2, inject: func(r *run, w int) func() {
		r.ambush(w, r.daemons[w].Kill)
		return func() { r.daemons[w].Start() }
	}}
	terminate = fault{name: "SIGTERM", hits: mortalWorker, effect: history.Delays, lasts: lease, inject: func(r *run, w int) func() {
		r.ambush(w, func() { r.daemons[w].Signal(syscall.SIGTERM) })
		return func() {
			require.Zero(r.t, r.daemons[w].Wait(), "exit code after SIGTERM")
			r.daemons[w].Start()
		}
	}}
	freeze = fault{name: "SIGSTOP past the lease", hits: anyWorker, effect: history.Delays | history.Freezes, lasts: pastLease, inject: func(r *run, w int) func() {
		r.ambush(w, func() { r.daemons[w].Signal(syscall.SIGSTOP) })
		return func() { r.daemons[w].Signal(syscall.SIGCONT) }
	}}
	killInIngest = fault{name: "kill -9 between reading events and marking them", hits: mortalWorker, effect: history.Delays, lasts: lease / 2, inject: func(r *run, w int) func() {
		cut := make(chan struct{})
		r.links[w].requests.set(cutAt(markCall, cut))
		select {
		case <-cut:
		case <-time.After(lease):
		}
		r.daemons[w].Kill()
		return func() {
			r.links[w].mend()
			r.daemons[w].Start()
		}
	}}

	// The commit that the ambush sets up reaches Redis after its lease has passed on.
	lateRequests = onLink("requests held past the lease", pastLease, func(l *link) { l.requests.set(hold) })
	lateReplies  = onLink("replies held past the lease", pastLease, func(l *link) { l.replies.set(hold) })
	lostReplies  = onLink("replies lost after Redis ran the command", lease, func(l *link) { l.replies.set(lose(0.3)) })
	slowLink     = onLink("100ms of delay each way", pastLease, func(l *link) {
		l.requests.set(delay(100 * time.Millisecond))
		l.replies.set(delay(100 * time.Millisecond))
	})
	droppedLink = fault{name: "connections dropped and refused", hits: anyWorker, effect: history.Delays, lasts: lease * 3 / 4, inject: func(r *run, w int) func() {
		r.ambush(w, r.links[w].Stop)
		return func() { require.NoError(r.t, r.links[w].Start()) }
	}}

	restart = fault{name: "Redis restarts from its AOF", hits: theRedis, effect: voids, lasts: lease / 2, inject: func(r *run, _ int) func() {
		r.server.Kill()
		return r.server.Start
	}}
	restartEmpty = fault{name: "Redis restarts empty", hits: theRedis, effect: loss, lasts: lease / 4, inject: func(r *run, _ int) func() {
		r.server.Kill()
		// A child that rewrites the AOF may outlive the server, but it writes outside this folder.
		require.NoError(r.t, os.RemoveAll(filepath.Join(r.server.Dir, "appendonlydir")))
		return r.server.Start
	}}
	// Producers are refused, but the fleet must drain on time.
	fullMemory = fault{name: "maxmemory reached", hits: theRedis, effect: history.Refuses, lasts: maxWait + slack + beat, inject: func(r *run, _ int) func() {
		r.command("config", "set", "maxmemory", "1")
		return func() { r.command("config", "set", "maxmemory", "0") }
	}}
	flushScripts = fault{name: "SCRIPT FLUSH", hits: theRedis, inject: func(r *run, _ int) func() {
		require.NoError(r.t, r.eachMaster(r.t.Context(), func(ctx context.Context, c *redis.Client) error { return c.ScriptFlush(ctx).Err() }))
		return nil
	}}
	deleteGroup = fault{name: "group deleted", hits: theRedis, effect: history.Delays | history.Replays, only: board, inject: func(r *run, _ int) func() {
		r.command("xgroup", "destroy", redisKey(board, "events"), "settle")
		return nil
	}}
	deleteStream = fault{name: "stream deleted", hits: theRedis, effect: loss, only: board, inject: func(r *run, _ int) func() {
		r.command("del", redisKey(board, "events"))
		return nil
	}}
	trimPending = fault{name: "unmarked events trimmed", hits: theRedis, effect: loss, only: board, inject: trimPendingEntries}

	failingSource = fault{name: "the source fails", hits: theSource, effect: history.Delays, lasts: lease, inject: func(r *run, _ int) func() {
		return setFor(&r.failing, lease)
	}}
	hangingSource = fault{name: "the source hangs", hits: theSource, effect: history.Delays, lasts: timeout + 3*beat, inject: func(r *run, _ int) func() {
		return setFor(&r.hanging, timeout+3*beat)
	}}
	badNeighbour = fault{name: "hung handlers, malformed events and a flood next door", hits: theSource, effect: history.Neighbour, lasts: timeout + 3*beat, inject: besiegeNeighbour}
)

// setFor ends a fault of the source on time, though another fault may be slow to heal.
// A key that fails for its whole ttl is forgotten, and G1 does not hold for it.
func setFor(flag *atomic.Bool, lasts time.Duration) (heal func()) {
	flag.Store(true)
	timer := time.AfterFunc(lasts, func() { flag.Store(false) })
	return func() {
		timer.Stop()
		flag.Store(false)
	}
}

var (
	commonFaults     = []fault{kill, terminate, freeze, killReader, freezeReader, flushScripts, deleteGroup, deleteStream, trimPending, failingSource, hangingSource}
	standaloneFaults = []fault{killInIngest, lateRequests, lateReplies, lostReplies, slowLink, droppedLink, restart, restartEmpty, goBack, fullMemory}
)

func onLink(name string, lasts time.Duration, spoil func(*link)) fault {
	return fault{name: name, hits: anyWorker, effect: history.Delays, lasts: lasts, inject: func(r *run, w int) func() {
		r.ambush(w, func() { spoil(r.links[w]) })
		return r.links[w].mend
	}}
}

// failover kills a master, so its replica may lack the last writes.
func failover(name string, do func()) fault {
	return fault{name: name, hits: theRedis, effect: loss | history.RollsBack, inject: func(*run, int) func() {
		do()
		return nil
	}}
}

func (r *run) command(args ...any) {
	cmd := redis.NewCmd(r.t.Context(), args...)
	if args[0] == "xgroup" {
		cmd.SetFirstKeyPos(2)
	}
	require.NoError(r.t, r.rdb.Process(r.t.Context(), cmd), args)
}

// trimScript leaves an entry pending on a dead consumer, and trims it away.
const trimScript = `
redis.call('XADD', KEYS[1], '*', 'key', ARGV[1])
redis.call('XREADGROUP', 'GROUP', 'settle', 'departed', 'STREAMS', KEYS[1], '>')
return redis.call('XTRIM', KEYS[1], 'MAXLEN', 0)`

func trimPendingEntries(r *run, _ int) func() {
	ctx, rejected := r.t.Context(), redisKey(board, "rejected")
	now, err := r.rdb.Time(ctx).Result()
	require.NoError(r.t, err)
	require.NoError(r.t, r.rdb.Eval(ctx, trimScript, []string{redisKey(board, "events")}, keyMark+"trimmed").Err())
	r.afterRound = append(r.afterRound, func() {
		testenv.Until(r.t, "the trimmed entries are reported as lost", func() bool {
			return strings.Contains(fmt.Sprint(r.rdb.XRange(ctx, rejected, fmt.Sprint(now.UnixMilli()), "+").Val()), "trimmed or deleted")
		})
	})
	return nil
}

// besiegeNeighbour hangs more rebuilds of one aggregate than the fleet has slots.
func besiegeNeighbour(r *run, _ int) func() {
	ctx := r.t.Context()
	r.noisyHanging.Store(true)
	hung := make([]*subject, workers*slots+10)
	for i := range hung {
		hung[i] = r.add(&subject{Key: history.Key{Aggregate: noisy, Name: fmt.Sprintf("%s%d-%d", keyMark, r.round, i), Noisy: true}, retires: r.round + 1})
	}
	for _, malformed := range [][]string{{"payload", "{"}, {"key", "\xff"}, {"key", strings.Repeat("k", 600)}, {"all", "perhaps"}} {
		require.NoError(r.t, r.rdb.XAdd(ctx, &redis.XAddArgs{Stream: redisKey(noisy, "events"), Values: malformed}).Err())
	}
	r.write(ctx, direct, 50, hung...)
	return func() { r.noisyHanging.Store(false) }
}
