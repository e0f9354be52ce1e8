package fault

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/test/fault/history"
)

const (
	roundLasts     = 2500 * time.Millisecond // or until its faults have healed
	faultsPerRound = 3
	// Every so often a round has only a fault that must go unnoticed, so that
	// the rules about time get their turn.
	calmEvery = 5
)

// A blow is one fault, aimed and timed.
type blow struct {
	fault
	worker int
	at     time.Duration // from the round's start
}

// A schedule deals faults from a shuffled deck, so that each kind comes up
// before any comes up often. It depends on nothing but its seed.
type schedule struct {
	rng         *rand.Rand
	kinds, deck []fault
	opening     blow // of the first round
}

func newSchedule(seed uint64, kinds []fault) *schedule {
	return &schedule{rng: rand.New(rand.NewPCG(seed, 0)), kinds: kinds, opening: blow{fault: badNeighbour, at: lease}}
}

// lead puts one more f on top of the deck, for a run too short to get through it.
func (s *schedule) lead(f fault) { s.deck = slices.Insert(s.deck, 0, f) }

func (s *schedule) deal(round int) []blow {
	if round == 0 {
		return []blow{s.opening}
	}
	switch round % (2 * calmEvery) {
	case 0:
		return []blow{{fault: badNeighbour, at: lease}}
	case calmEvery:
		return nil
	}
	if len(s.deck) < faultsPerRound {
		fresh := slices.Clone(s.kinds)
		s.rng.Shuffle(len(fresh), func(i, j int) { fresh[i], fresh[j] = fresh[j], fresh[i] })
		s.deck = append(s.deck, fresh...)
	}
	var blows []blow
	free, taken := s.rng.Perm(workers), map[target]bool{}
	s.deck = slices.DeleteFunc(s.deck, func(f fault) bool {
		b := blow{fault: f, at: 2*beat + time.Duration(s.rng.Int64N(int64(lease)))}
		if len(blows) == faultsPerRound || taken[f.hits] {
			return false
		}
		switch f.hits {
		case everyMortalWorker:
			mortal := func(w int) bool { return w != survivor }
			rest := slices.DeleteFunc(slices.Clone(free), mortal)
			if len(free)-len(rest) < workers-1 {
				return false
			}
			free = rest
		case aReader:
			if len(free) < workers || taken[theRedis] {
				return false
			}
			free, taken[theRedis] = nil, true
		case redisAndDatabase:
			if taken[theRedis] || taken[theDatabase] {
				return false
			}
			taken[theRedis], taken[theDatabase] = true, true
		case anyWorker, mortalWorker:
			i := slices.IndexFunc(free, func(w int) bool { return w != survivor || f.hits == anyWorker })
			if i < 0 {
				return false
			}
			b.worker = free[i]
			free = slices.Delete(free, i, i+1)
		default:
			taken[f.hits] = true
		}
		blows = append(blows, b)
		return true
	})
	return blows
}

// strike carries out a round's blows and heals them. The fleet has its excuses
// until recovered is called, except that for lost writes, which ends with the heal.
func (r *run) strike(blows []blow) (recovered func()) {
	type step struct {
		at time.Duration
		do func()
	}
	var steps []step
	var open []func()
	start := r.now()
	for _, b := range blows {
		steps = append(steps, step{start + b.at, func() {
			const lasting = history.Delays | history.Freezes | history.Replays | history.Redeploys
			r.injected[b.name]++
			record := history.Fault{Name: b.String(), Effect: b.effect, Only: b.only}
			healed := r.begin(record)
			record.Name, record.Effect = "recovery from "+record.Name, b.effect&lasting
			open = append(open, r.begin(record))
			heal := b.inject(r, b.worker)
			if heal == nil {
				healed()
				return
			}
			steps = append(steps, step{r.now() + b.lasts, func() { heal(); healed() }})
		}})
	}
	for len(steps) > 0 {
		slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(a.at, b.at) })
		next := steps[0]
		steps = steps[1:]
		time.Sleep(next.at - r.now())
		next.do()
	}
	// Some writes must come after the last loss, since only those are still promised.
	time.Sleep(max(start+roundLasts-r.now(), 3*beat))
	return func() {
		for _, end := range open {
			end()
		}
	}
}

func (b blow) String() string {
	if b.hits == anyWorker || b.hits == mortalWorker {
		return fmt.Sprintf("%s (worker %d)", b.name, b.worker)
	}
	return b.name
}

func TestASeedFixesAScheduleThatDealsEveryFault(t *testing.T) {
	kinds := slices.Concat(commonFaults, proofFaults, standaloneFaults, []fault{rollingDeploy})
	for seed := range uint64(100) {
		one, other, dealt := newSchedule(seed, kinds), newSchedule(seed, kinds), map[string]bool{}
		for round := range 24 {
			blows := one.deal(round)
			require.Equal(t, fmt.Sprint(blows), fmt.Sprint(other.deal(round)))
			for _, b := range blows {
				dealt[b.name] = true
				require.False(t, b.hits == mortalWorker && b.worker == survivor)
			}
		}
		require.Len(t, dealt, len(kinds)+1, "seed %d", seed)
	}
}
