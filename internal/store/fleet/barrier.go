package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

// rejoinTime is how long workers and feeds get to report to a Redis that has forgotten them.
const rejoinTime = ReportEvery + time.Second

var (
	barrierAskScript  = script.New(files, "barrier_ask")
	barrierPassScript = script.New(files, "barrier_pass")
)

func barrierKey(s *store.Store) string { return s.Fleet().Named("barrier") }

const askedField = "asked"

// passesKey keeps those of sources apart. They can be long, and settled reads do not need them.
func passesKey(s *store.Store, d Dependency) string {
	if d.Kind == SourceDependency {
		return barrierKey(s) + ":sources"
	}
	return barrierKey(s)
}

// A Barrier is a request that feeds catch up. It is Redis's time in microseconds when it was asked for, or just past the last.
type Barrier int64

// Time returns when the barrier was asked for.
func (b Barrier) Time() state.Time { return state.Fence(b).Time() }

// A Pass says that a feed has sent on all that had committed when a barrier was asked for.
// In its maps, the empty name stands for every aggregate.
type Pass struct {
	Barrier Barrier `json:"barrier,string"`
	By      string  `json:"by,omitempty"`     // the replica
	Source  string  `json:"source,omitempty"` // which database an outbox is in

	Except map[string]string `json:"except,omitempty"` // aggregates for which it cannot say so, and why
	// Blind are those that can also change in a way that it does not see, and which. A rebuild still gives the right value.
	Blind map[string]string `json:"blind,omitempty"`
	// Doubts are what a source leaves open for each dependent: its own stale keys, and its own doubts. An
	// outbox has some where followed code has run what cannot be followed.
	Doubts map[string][]state.Doubt `json:"doubts,omitempty"`
}

// GapOf returns why the pass does not hold for an aggregate, if it does not.
func (p Pass) GapOf(aggregate string) string { return cmp.Or(p.Except[aggregate], p.Except[""]) }

// BlindSpotOf returns how an aggregate can change unseen, if it can.
func (p Pass) BlindSpotOf(aggregate string) string { return cmp.Or(p.Blind[aggregate], p.Blind[""]) }

// BarrierChannels are where barriers are asked for, and where feeds say that they have passed one.
func BarrierChannels(s *store.Store) (asked, passed string) {
	return barrierKey(s) + ":asked", barrierKey(s) + ":passed"
}

// AskBarrier asks every feed to catch up, unless someone has within recent.
// If Redis was emptied just now, rejoining is how long it may take for all dependencies to be back.
func AskBarrier(ctx context.Context, s *store.Store, recent time.Duration) (asked Barrier, rejoining time.Duration, err error) {
	k := s.Fleet()
	keys := []string{barrierKey(s), k.Named("rejoining"), k.Format(), k.Absent()}
	reply, err := barrierAskScript.Run(ctx, s.Redis(), keys, rejoinTime.Milliseconds(), recent.Milliseconds())
	return Barrier(reply.Int()), state.Millis(reply.Int()).Duration(), err
}

// PassBarrier records a pass, unless a replica has passed a later barrier.
func PassBarrier(ctx context.Context, s *store.Store, d Dependency, pass Pass) error {
	_, passed := BarrierChannels(s)
	_, err := barrierPassScript.Run(ctx, s.Redis(), []string{passesKey(s, d), s.Fleet().Absent()}, d.ID(), int64(pass.Barrier), store.JSON(pass), passed)
	return err
}

// LastPass returns the last barrier that was asked for, and a feed's last pass.
func LastPass(ctx context.Context, s *store.Store, feed Dependency) (asked Barrier, pass Pass, err error) {
	stored, err := s.Redis().HMGet(ctx, barrierKey(s), askedField, feed.ID()).Result()
	reply := script.Reply(stored)
	asked = parseBarrier(reply.Text())
	pass, parseErr := parsePass(feed, reply.Text())
	return asked, pass, cmp.Or(err, parseErr)
}

func parseBarrier(digits string) Barrier {
	number, _ := strconv.ParseInt(digits, 10, 64)
	return Barrier(number)
}

func parsePass(d Dependency, text string) (pass Pass, err error) {
	if text == "" {
		return pass, nil
	}
	if err := json.Unmarshal([]byte(text), &pass); err != nil {
		return pass, fmt.Errorf("the pass of %s: %w", d, err)
	}
	return pass, nil
}
