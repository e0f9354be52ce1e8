package queue

import (
	"context"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

// A Claim asks for keys to rebuild. After an error, send the same Claim again:
// it may have taken keys whose names were lost with its reply.
type Claim struct {
	Number int64 // rises with each new Claim of the worker on this queue
	Lease  time.Duration
	Calls  int  // to the source, that the worker has slots for
	Size   int  // how many keys a call takes
	Idle   bool // the worker runs no rebuild, of any aggregate
}

// A Rebuild is a claimed key.
type Rebuild struct {
	Key          string
	Fence        int64
	Attempt      int
	Events       int
	Reason       string
	TraceParents []string
	Spellings    []string // see ShareSpellings

	call   *call
	record string // as it was claimed
}

// A grant is one claim's lease. Only the goroutine that calls Send and Renew touches it.
type grant struct {
	state.Claim
	text   string
	ends   state.Time
	clock  clock
	size   int  // how many keys it has had
	open   int  // how many of its keys' ends are yet to be recorded
	isOver bool // it was seen to have ended, so its keys are left to whoever finds that
}

func (g *grant) hasEnded(now state.Time) bool {
	g.isOver = g.isOver || now >= g.ends
	return g.isOver
}

// A call is the keys of a grant that share a call to the source.
type call struct {
	*grant
	number int
	left   int // of its keys
}

// callName is the call's member in the set that a concurrency cap counts.
func callName(fence state.Fence, number int) string {
	return strconv.FormatInt(int64(fence), 10) + ":" + strconv.Itoa(number)
}

// Claimed is what a Claim has got.
type Claimed struct {
	Calls     [][]*Rebuild
	Next      time.Duration // until there may be more to claim, or store.Never
	IsStandby bool          // another worker will come on time for that
}

func (q *Queue) queueTake(ctx context.Context, pipe redis.Pipeliner, c Claim) (result func() (Claimed, error)) {
	w, sent := q.worker, time.Now()
	calls := min(c.Calls, max(store.MaxBatch/2/c.Size, 1)) // whole calls, of about 500 keys in all
	take := takeScript.Queue(ctx, q.store.Redis(), pipe, q.scripted, w.notedField, w.ID, c.Number, int64(state.ToMillis(c.Lease)),
		calls, c.Size, w.Definition.Concurrency, int64(w.Definition.MaxWait), script.Flag(c.Idle))
	return func() (Claimed, error) {
		reply, err := take()
		if err != nil {
			return Claimed{}, err
		}
		if err := q.judgeFormat(reply.Text()); err != nil {
			return Claimed{}, err
		}
		return q.readTake(ctx, reply, c, sent)
	}
}

func (q *Queue) readTake(ctx context.Context, reply script.Reply, c Claim, sent time.Time) (claimed Claimed, err error) {
	micros := reply.Int()
	now := state.Time(micros / 1000)
	q.worker.isFull.Store(reply.Bool())
	claimed.Next, claimed.IsStandby = delayUntil(state.Time(reply.Int()), now), reply.Bool()
	if claimed.Next > 0 {
		claimed.Next -= time.Duration(micros%1000) * time.Microsecond
	}
	for ended := reply.List(); len(ended) > 0; {
		if err := q.reap(ctx, ended.Text()); err != nil {
			return claimed, err
		}
	}

	g := &grant{text: reply.Text(), ends: state.Time(reply.Int()), clock: clock{told: now, sent: sent, answered: time.Now()}}
	if g.text == "" {
		return claimed, nil
	}
	g.Claim = state.ParseClaim(g.text)
	keys, records := reply.List(), reply.List()
	g.size = len(keys)
	var unmarked state.Time
	if id, ok := state.ParseID(reply.Text()); ok {
		unmarked = id.Time(now)
	}
	q.worker.hasBreaker.Store(reply.Bool())
	spellings := currentSpellings(reply.Text(), now)

	var (
		hasNoRoom, waitsForRoom = q.hasNoRoom(ctx), false
		granted                 = (len(keys) + c.Size - 1) / c.Size
		runnable                []*Rebuild
		early                   []Ending
		unused                  = &call{grant: g, number: -1}
	)
	for len(keys) > 0 {
		r := &Rebuild{Key: keys.Text(), record: records.Text(), Fence: int64(g.Fence), Spellings: spellings, call: unused}
		record, damage := state.Decode(r.record)
		if record.Run.Claim != g.Claim { // a resent claim has lost it since
			continue
		}
		g.open++
		r.Attempt, r.Reason, r.TraceParents = record.Failure.Count+1, record.Run.Burst.Reason, strings.Fields(record.Run.Burst.Traces)
		if record.Run.Burst.Exists() {
			r.Events = max(record.Run.Burst.Events, 1)
		}

		k := state.Key{Record: record, Policy: &q.worker.Definition.Policy, Now: now}
		k.PutBack()
		k = k.At(now, k.Policy)
		current, _ := k.State()
		switch later := k.QuietAt(unmarked); {
		case current != state.Runnable || k.IsUnwanted() || k.ShouldRest() || damage != nil || later != 0:
			early = append(early, Ending{Rebuild: r, isEarly: true, notBefore: later})
		case hasNoRoom && (k.Grows || !k.Value.Exists()):
			early, waitsForRoom = append(early, Ending{Rebuild: r, isEarly: true, waitsForRoom: true}), true
		default:
			runnable = append(runnable, r)
		}
	}

	for rebuilds := range slices.Chunk(runnable, c.Size) {
		shared := &call{grant: g, number: len(claimed.Calls), left: len(rebuilds)}
		for _, r := range rebuilds {
			r.call = shared
		}
		claimed.Calls = append(claimed.Calls, rebuilds)
	}
	if len(early) == 0 {
		return claimed, nil
	}
	const roomPoll = 100 * time.Millisecond // or a worker would do nothing but put keys back
	if waitsForRoom && claimed.Next != store.Never {
		claimed.Next = max(claimed.Next, roomPoll)
	}
	tx := q.begin()
	_, err = tx.endRebuilds(ctx, early, func() { tx.freeCalls(g.Fence, len(claimed.Calls), granted) })
	closeRebuilds(early)
	return claimed, err
}

// hasNoRoom reports whether Redis is too full for values to grow.
func (q *Queue) hasNoRoom(ctx context.Context) bool {
	return q.worker.isFull.Load() && q.store.Room(ctx, q.keys.Keys).IsOverdrawn()
}

// freeCalls lets others go under the concurrency cap.
func (tx *transaction) freeCalls(fence state.Fence, from, to int) {
	for number := from; number < to && tx.definition.Concurrency > 0; number++ {
		tx.zrem(tx.keys.calls(), callName(fence, number))
		tx.soonest = tx.now
	}
}

func (tx *transaction) dropLease(claim string) {
	tx.zrem(tx.keys.leases(), claim)
	tx.set(claimField(claim), "")
}

// reap takes the keys from a worker whose lease has ended. No renewal can come now.
func (q *Queue) reap(ctx context.Context, text string) error {
	tx, claim := q.begin(), state.ParseClaim(text)
	if err := tx.fetch(ctx, claimField(text)); err != nil {
		return err
	}
	keys := split(tx.known[claimField(text)])
	if err := tx.look(ctx, slices.Clip(keys)...); err != nil {
		return err
	}
	steps := tx.eachKey(keys, func(_ int, e *entry) {
		if e.Run.Claim == claim {
			e.LoseWorker(rand.Float64())
		}
	})
	return tx.run(ctx, steps, func() {
		for number := range keys { // whatever its worker's cap was
			tx.zrem(tx.keys.calls(), callName(claim.Fence, number))
		}
		tx.dropLease(text)
		tx.soonest = tx.now
	})
}

// Renew extends the leases of the rebuilds, and reports for each whether its key is still the worker's.
func (q *Queue) Renew(ctx context.Context, term time.Duration, rebuilds []*Rebuild) (owned []bool, err error) {
	tx, keys := q.begin(), make([]string, len(rebuilds))
	for i, r := range rebuilds {
		keys[i] = r.Key
	}
	if err := tx.look(ctx, keys...); err != nil {
		return nil, err
	}
	var renewed map[*grant]state.Time
	err = tx.run(ctx, nil, func() {
		renewed = map[*grant]state.Time{}
		for _, r := range rebuilds {
			if g := r.call.grant; renewed[g] == 0 && !g.hasEnded(tx.now) {
				renewed[g], tx.expires = tx.now.Add(state.ToMillis(term)+1), state.Earliest(tx.expires, g.ends)
				tx.row(&tx.commands, commandHead{"zadd", tx.keys.leases(), "xx"}, int64(renewed[g]), g.text)
			}
		}
	})
	if err != nil {
		return nil, err
	}
	for g, ends := range renewed {
		g.ends = ends
	}
	for _, r := range rebuilds {
		record, _ := state.Decode(tx.known[r.Key])
		owned = append(owned, !r.call.isOver && record.Run.Claim == r.call.Claim)
	}
	return owned, nil
}
