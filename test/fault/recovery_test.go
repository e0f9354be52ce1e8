package fault

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// The test requires that the fleet recovers, and prints how soon. A busy
// machine can miss a target, so that alone does not fail it.
func TestTheFleetRecoversByItself(t *testing.T) {
	trials := min(1+int(duration(t)/(90*time.Second)), 10)
	f := startFleet(t, standalone(t))
	ctx := t.Context()
	add := func(aggregate string, takes time.Duration) *subject {
		return f.add(&subject{Key: history.Key{Aggregate: aggregate, Name: fmt.Sprint(keyMark, int64(f.now()))}, takes: takes})
	}
	committed := func(s *subject) (key history.Key) {
		testenv.Until(t, s.path()+" is rebuilt", func() bool {
			f.locked(func() { key = s.Key })
			return len(key.Commits) > 0
		})
		return key
	}
	measure := func(what string, target time.Duration, trial func(n int) time.Duration) {
		times := make([]time.Duration, trials)
		for n := range times {
			times[n] = trial(n).Round(time.Millisecond)
			for _, d := range f.daemons {
				d.AwaitReady()
			}
		}
		t.Logf("%s: median %v, worst %v of %d; the target is %v", what, median(times), slices.Max(times), trials, target)
	}

	measure("from kill -9 to the start of the next rebuild", lease+time.Second, func(int) time.Duration {
		s := add(slow, lease/2)
		f.write(ctx, direct, 1, s)
		testenv.Receive(t, s.started)
		var owner *testenv.Daemon
		f.locked(func() { owner = f.daemons[s.Rebuilds[0].Worker] })
		killed := f.now()
		owner.Kill()
		rebuilds := committed(s).Rebuilds
		owner.Start()
		return rebuilds[len(rebuilds)-1].From - killed
	})

	measure("from Redis's return to the first commit", 2*time.Second, func(n int) time.Duration {
		f.server.Kill()
		time.Sleep(time.Duration(1+n%5) * time.Second) // longer outages let any backoff grow
		f.server.Start()
		back := f.now()
		s := add(board, 0)
		testenv.Until(t, "Redis accepts an event", func() bool { return f.write(ctx, direct, 1, s) != nil })
		return committed(s).Commits[0].From - back
	})
}
