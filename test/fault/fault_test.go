package fault

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// A run of soakLength must reach these.
const (
	soakLength = 30 * time.Minute
	soakFaults = 500
	soakEvents = 5_000_000
)

func TestMain(m *testing.M) {
	logging.Disable() // go-redis would log each failed dial
	m.Run()
}

func duration(t *testing.T) time.Duration {
	d, err := time.ParseDuration(cmp.Or(os.Getenv("SETTLE_FAULT_DURATION"), "15s"))
	require.NoError(t, err, "SETTLE_FAULT_DURATION")
	return d
}

func seed(t *testing.T) uint64 {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("SETTLE_FAULT_SEED"), fmt.Sprint(rand.Uint32())), 10, 64)
	require.NoError(t, err, "SETTLE_FAULT_SEED")
	t.Logf("SETTLE_FAULT_SEED=%d", seed)
	return seed
}

func TestGuaranteesHoldUnderFaults(t *testing.T) {
	testenv.RedisServer(t)
	total, seed := duration(t), seed(t)
	testenv.Binary(t) // so that the build takes none of the run's time
	var faults, events int
	for _, phase := range []struct {
		name    string
		deploy  func(*testing.T) *deployment
		percent int64
		fromLog bool
	}{{"standalone", standalone, 35, false}, {"log", standalone, 25, true}, {"sentinel", sentinel, 20, false}, {"cluster", cluster, 20, true}} {
		t.Run(phase.name, func(t *testing.T) {
			length := time.Duration(int64(total) * phase.percent / 100)
			if length < 2*ttl && phase.name != "standalone" {
				t.Skip("a failover needs a SETTLE_FAULT_DURATION of 1m or more")
			}
			d, ofMode := phase.deploy(t), []fault{dropTrigger}
			if phase.fromLog {
				ofMode = logFaults
			}
			r := newRun(t, d, seed, slices.Concat(commonFaults, proofFaults, ofMode, d.faults, []fault{rollingDeploy}),
				withEdges(seed, sourcesExpire), withLog(phase.fromLog), withNewerEdges)
			r.schedule.lead(d.faults[0])
			r.schedule.lead(rollingDeploy)
			r.schedule.lead(ofMode[0])
			r.play(length)
			r.report()
			r.requireNoViolation()
			r.requireFlatResources()
			r.requireNothingLeftPerKey()
			faults, events = faults+r.faultCount(), events+r.totals.events
			if total >= soakLength {
				require.Positive(t, r.verdict.CalmReads, "no read could have been a false alarm")
				for _, g := range history.Guarantees {
					require.Positive(t, r.verdict.Judged[g], "%v was never judged", g)
				}
			}
		})
	}
	t.Logf("in all: %d faults, %d events", faults, events)
	if total >= soakLength {
		require.GreaterOrEqual(t, faults, soakFaults)
		require.GreaterOrEqual(t, events, soakEvents)
	}
}

// A run is a fleet under traffic and faults. It goes in rounds: after each, the
// faults heal, the writers rest, and the fleet must catch up unprompted.
type run struct {
	*fleet
	seed     uint64
	schedule *schedule

	round            int
	storm            []*subject
	stopStormWatcher func()
	afterRound       []func()
	injected         map[string]int
	samples          []sample
}

func newRun(t *testing.T, d *deployment, seed uint64, faults []fault, variations ...variation) *run {
	r := &run{fleet: startFleet(t, d, variations...), seed: seed, schedule: newSchedule(seed, faults), stopStormWatcher: func() {}, injected: map[string]int{}}
	r.watchBoard()
	return r
}

// play goes on for length, or until the first violation. However slow the
// machine, it gets past the calm first round.
func (r *run) play(length time.Duration) {
	for ; (r.round < 2 || r.now() < length) && len(r.verdict.Violations) == 0; r.round++ {
		r.playRound()
		r.retire(r.round)
	}
	r.retire(math.MaxInt)
	r.forgetCopies()
	r.stopStormWatcher()
}

func (r *run) playRound() {
	stopTraffic := r.startTraffic(r.round)
	defer stopTraffic()
	recovered := r.strike(r.schedule.deal(r.round))
	stopTraffic()
	if !r.settle(r.t.Context(), testenv.Patience) {
		return
	}
	for _, d := range r.daemons {
		d.AwaitReady()
	}
	for _, check := range r.afterRound {
		check()
	}
	r.afterRound = nil
	if !r.compareCopies(testenv.Patience) {
		return
	}
	recovered()
	r.readBack()
	r.purgeEdges()
	r.samples = append(r.samples, r.sample())
}

// readBack compares what is stored with what was announced. G1 is judged by now,
// so a read that causes a rebuild hides nothing.
func (r *run) readBack() {
	var stored []*subject
	r.locked(func() {
		for _, s := range r.subjects {
			if s.retires > r.round && len(s.Commits) > 0 && len(stored) < 20 {
				stored = append(stored, s)
			}
		}
	})
	for i, s := range stored {
		r.read(r.t.Context(), i%workers, s, nil)
	}
}

func (r *run) requireNoViolation() {
	found := r.verdict.Violations
	for _, v := range found[:min(len(found), 5)] {
		r.t.Error(v)
	}
	require.Zero(r.t, len(found), "violations with SETTLE_FAULT_SEED=%d", r.seed)
}

func (r *run) faultCount() (n int) {
	for _, count := range r.injected {
		n += count
	}
	return n
}

func (r *run) report() {
	var totals totals
	r.locked(func() { totals = r.totals })
	var out strings.Builder
	fmt.Fprintf(&out, "%v in %d rounds: %+v\ncases judged:", r.now().Round(time.Second), r.round, totals)
	for _, g := range history.Guarantees {
		fmt.Fprintf(&out, " %v %d", g, r.verdict.Judged[g])
	}
	fmt.Fprintf(&out, "\n%d reads with no fault, which must raise no alarm", r.verdict.CalmReads)
	fmt.Fprintf(&out, "\n%d faults:", r.faultCount())
	for _, name := range slices.Sorted(maps.Keys(r.injected)) {
		fmt.Fprintf(&out, "\n%5d %s", r.injected[name], name)
	}
	r.t.Log(out.String())
}
