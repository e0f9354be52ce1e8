package fault

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

const (
	lockLease = 400 * time.Millisecond
	// A holder's context ends on a timer, which a busy machine runs late. So a
	// context that is live only shows that the lock was held this long before.
	timerLag = 150 * time.Millisecond
)

// A lockStep is one operation on a lock.
type lockStep struct {
	verb  string // acquire, end or busy
	fence int64
}

type lockState struct {
	held  bool
	fence int64
}

// lockModel has one holder at a time, and fences that only rise.
var lockModel = porcupine.Model{
	Init: func() any { return lockState{} },
	Step: func(state, input, _ any) (bool, any) {
		s, step := state.(lockState), input.(lockStep)
		switch step.verb {
		case "acquire":
			return !s.held && step.fence > s.fence, lockState{true, step.fence}
		case "end":
			return s.held && step.fence == s.fence, lockState{false, s.fence}
		}
		return s.held, s
	},
}

func operation(verb string, fence int64, from, to time.Duration) porcupine.Operation {
	return porcupine.Operation{Input: lockStep{verb, fence}, Call: int64(from), Return: int64(to)}
}

func TestTheLockModelRefusesWhatALockMustNotDo(t *testing.T) {
	first := []porcupine.Operation{operation("acquire", 5, 0, 1), operation("end", 5, 10, 11)}
	with := func(op porcupine.Operation) bool {
		return porcupine.CheckOperations(lockModel, append(slices.Clone(first), op))
	}
	require.True(t, with(operation("acquire", 6, 2, 12)))
	require.True(t, with(operation("busy", 0, 2, 3)))
	require.False(t, with(operation("acquire", 6, 2, 3)), "two holders")
	require.False(t, with(operation("acquire", 4, 12, 13)), "a lower fence")
	require.False(t, with(operation("busy", 0, 12, 13)), "a free lock refused")
}

// A contest is the history of one lock.
type contest struct {
	name  string
	start time.Time

	mu     sync.Mutex
	ops    []porcupine.Operation
	doubts int // calls whose effect is unknown
}

func (c *contest) record(doubt bool, ops ...porcupine.Operation) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ops = append(c.ops, ops...)
	if doubt {
		c.doubts++
	}
}

// try takes the lock once, and holds it for a moment or for longer than its lease.
func (c *contest) try(ctx context.Context, m *lockmgr.Manager, rng *rand.Rand) {
	now := func() time.Duration { return time.Since(c.start) }
	asked := now()
	lock, err := m.Acquire(ctx, c.name, lockmgr.Lease(lockLease))
	got := now()
	switch {
	case errors.Is(err, lockmgr.ErrBusy):
		c.record(false, operation("busy", 0, asked, got))
		return
	case err != nil:
		c.record(true)
		return
	}

	heldAt := asked
	if rng.IntN(25) == 0 {
		for t := got; t < got+2*lockLease && pause(lock.Context(), timerLag); t = now() {
			heldAt = t
		}
	} else {
		time.Sleep(time.Duration(rng.IntN(10)) * time.Millisecond)
	}
	releasing := now()
	err = lock.Release(ctx)
	end := operation("end", lock.Fence(), heldAt, now())
	if err != nil {
		end.Return = math.MaxInt64 // whenever the lease runs out
	} else if now()-asked < lockLease {
		end.Call = int64(releasing)
	}
	c.record(err != nil, operation("acquire", lock.Fence(), asked, got), end)
}

func TestLocksAreLinearizableUnderFaults(t *testing.T) {
	length, seed := min(duration(t)/12, time.Minute), seed(t)
	d := standalone(t)
	var managers []*lockmgr.Manager
	for _, l := range d.links {
		rdb := redis.NewClient(&redis.Options{Addr: l.Listen})
		t.Cleanup(func() { _ = rdb.Close() })
		managers = append(managers, lockmgr.New(rdb))
	}
	spoil := func(links []*link, how func(*link)) {
		for _, l := range links {
			how(l)
			defer l.mend()
		}
		time.Sleep(2 * lockLease)
	}
	// Each hits two clients of the three, so that the third can take over.
	faults := []func(links []*link){
		func(links []*link) { spoil(links, func(l *link) { l.replies.set(lose(0.3)) }) },
		func(links []*link) { spoil(links, func(l *link) { l.requests.set(hold) }) },
		func(links []*link) { spoil(links, func(l *link) { l.replies.set(hold) }) },
		func(links []*link) { spoil(links, func(l *link) { l.requests.set(delay(lockLease / 4)) }) },
		func(links []*link) {
			spoil(links, (*link).Stop)
			for _, l := range links {
				require.NoError(t, l.Start())
			}
		},
		func([]*link) {
			d.server.Kill()
			d.server.Start()
			require.NoError(t, d.rdb.ScriptFlush(t.Context()).Err())
		},
	}

	rng, steps := rand.New(rand.NewPCG(seed, 0)), map[string]int{}
	rng.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	round := 0
	for start := time.Now(); round < 2 || time.Since(start) < length; round++ {
		c := &contest{name: fmt.Sprint("lock-", round), start: time.Now()}
		faulty := round%(len(faults)+1) != 0
		c.run(t, managers, rng, func() {
			time.Sleep(lockLease / 2)
			if faulty {
				spared := rng.IntN(workers)
				faults[round%(len(faults)+1)-1](slices.Delete(slices.Clone(d.links[:]), spared, spared+1))
			}
			time.Sleep(lockLease)
		})
		// A request that is sent twice, or whose reply is lost, can take the lock
		// for nobody. That explains any refusal.
		if faulty || c.doubts > 0 {
			c.ops = slices.DeleteFunc(c.ops, func(op porcupine.Operation) bool { return op.Input.(lockStep).verb == "busy" })
		}
		verdict := porcupine.CheckOperationsTimeout(lockModel, c.ops, testenv.Patience)
		require.Equal(t, porcupine.Ok, verdict, "SETTLE_FAULT_SEED=%d, round %d: %v", seed, round, c.ops)
		for _, op := range c.ops {
			steps[op.Input.(lockStep).verb]++
		}
	}
	t.Logf("%d rounds, linearizable: %v", round, steps)
	require.Positive(t, steps["acquire"])
}

// run has two goroutines of each manager contend while meanwhile runs.
func (c *contest) run(t *testing.T, managers []*lockmgr.Manager, rng *rand.Rand, meanwhile func()) {
	var contenders sync.WaitGroup
	defer contenders.Wait()
	going, stop := context.WithCancel(t.Context())
	defer stop()
	for _, m := range slices.Repeat(managers, 2) {
		rng := rand.New(rand.NewPCG(rng.Uint64(), 0))
		contenders.Go(func() {
			for pause(going, time.Duration(rng.IntN(30))*time.Millisecond) {
				c.try(t.Context(), m, rng)
			}
		})
	}
	meanwhile()
}
