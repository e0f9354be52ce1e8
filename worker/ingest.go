package worker

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
)

// streamsPerRead bounds what an event costs: Redis looks at every stream of the read that it ends.
const streamsPerRead = 64

// ingest keeps a reader running for each group of the aggregates whose events this worker reads, until claimCtx ends.
func (w *Worker) ingest(claimCtx, redisCtx context.Context, aggregates []*aggregate) {
	// A reader that is stopped may be in a blocked read for a moment, beside its successor.
	connections := queue.NewReader(w.store, w.self.ID, 2*len(aggregates))
	defer connections.Close()
	var loops sync.WaitGroup
	defer loops.Wait()

	running := map[string]context.CancelFunc{}
	for started := 0; ; {
		groups := readGroups(aggregates, w.store.Sharded() || w.isShardedBehind.Load())
		for name, stop := range running {
			if groups[name] == nil {
				stop()
				delete(running, name)
			}
		}
		for name, group := range groups {
			if running[name] == nil {
				started++
				r := &reader{Reader: connections, name: "ingest " + strconv.Itoa(started), worker: w, aggregates: group}
				ctx, stop := context.WithCancel(claimCtx)
				running[name] = stop
				loops.Go(func() { r.run(ctx, redisCtx) })
			}
		}
		if !w.regroup.Wait(claimCtx, time.Hour) {
			return
		}
	}
}

// readGroups returns the aggregates of each reader, under a name that changes with them.
// A flood is read alone, so that it holds up no quiet aggregate. So is each aggregate if a read may name only one slot.
func readGroups(aggregates []*aggregate, isSharded bool) map[string][]*aggregate {
	groups := map[string][]*aggregate{}
	for neighbours := range slices.Chunk(aggregates, streamsPerRead) {
		var (
			name   string
			shared []*aggregate
		)
		for _, a := range neighbours {
			switch {
			case !a.isReader.Load():
			case isSharded || a.pace.isFlooded():
				groups[a.name] = []*aggregate{a}
			default:
				name, shared = strings.TrimSpace(name+" "+a.name), append(shared, a)
			}
		}
		if shared != nil {
			groups[name] = shared
		}
	}
	return groups
}

// catchUp readies an aggregate for reading, and marks what an earlier read has left unmarked.
func (a *aggregate) catchUp(ctx context.Context) error {
	if err := a.prepare(ctx); err != nil || a.isCaughtUp.Swap(true) {
		return err
	}
	a.sweep.Raise() // its last reader may have left walks, and changes for dependents
	return a.afterMark(a.queue.CatchUp(ctx, a.parser(ctx)))
}

func (a *aggregate) parser(ctx context.Context) queue.Parser {
	hasTags := func(string) bool { return a.def.Tags }
	return func(entry delivery.Entry) (event.Invalidation, error) {
		inv, err := wire.FromEntry(a.name, entry.Fields, hasTags)
		if err == nil && inv.IsOneKey() {
			err = a.fitsAnyReplica(ctx, inv.Key)
		}
		return inv, err
	}
}

// afterMark takes the results of a call that marks events. If that has failed, they are still after the cursor.
func (a *aggregate) afterMark(marked queue.Marked, err error) error {
	a.scheduleTidy()
	if err != nil {
		a.scheduleSweep()
		a.isCaughtUp.Store(false)
	}
	if marked.HasWalks {
		a.walk.Raise()
	}
	if marked.Rejected > 0 {
		a.log.Warn().Err(marked.Cause).Int("events", marked.Rejected).Msg("events rejected")
	}
	if hook := a.worker.opts.Hooks.Events; hook != nil && marked.Accepted+marked.Rejected > 0 {
		a.callHook(1, func(int) { hook(a.name, marked.Accepted, marked.Rejected) })
	}
	return err
}
