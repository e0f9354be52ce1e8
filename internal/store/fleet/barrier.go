package fleet

import (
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

// A Pass says that a feed has sent on all that it had when a barrier was asked for.
type Pass struct {
	Barrier int64             `json:"barrier,string"`
	Except  map[string]string `json:"except,omitempty"` // aggregates for which it cannot say so, and why
}

// BarrierChannels are where barriers are asked for, and where feeds say that they have passed one.
func BarrierChannels(s *store.Store) (asked, passed string) {
	return barrierKey(s) + ":asked", barrierKey(s) + ":passed"
}

// AskBarrier asks every feed to catch up, and returns a number that rises with each call.
// If Redis was emptied just now, rejoining is how long it may take for all leads to be back.
func AskBarrier(ctx context.Context, s *store.Store) (number int64, rejoining time.Duration, err error) {
	k := s.Fleet()
	reply, err := barrierAskScript.Run(ctx, s.Redis(), []string{barrierKey(s), k.Named("rejoining"), k.Format(), k.Absent()}, rejoinTime.Milliseconds())
	return reply.Int(), state.Millis(reply.Int()).Duration(), err
}

// PassBarrier records a feed's pass, unless a replica of it has passed a later barrier.
func PassBarrier(ctx context.Context, s *store.Store, feed Dependency, pass Pass) error {
	_, err := barrierPassScript.Run(ctx, s.Redis(), []string{barrierKey(s), s.Fleet().Absent()}, feed.String(), pass.Barrier, store.JSON(pass))
	return err
}

// Barrier returns the last barrier that was asked for, and the last pass of each of the feeds.
func Barrier(ctx context.Context, s *store.Store, feeds ...Dependency) (asked int64, passes []Pass, err error) {
	fields := []string{"asked"}
	for _, feed := range feeds {
		fields = append(fields, feed.String())
	}
	stored, err := s.Redis().HMGet(ctx, barrierKey(s), fields...).Result()
	if err != nil {
		return 0, nil, err
	}
	number, _ := stored[0].(string)
	asked, _ = strconv.ParseInt(number, 10, 64)
	passes = make([]Pass, len(feeds))
	for i, feed := range feeds {
		if text, hasPassed := stored[i+1].(string); hasPassed {
			if err := json.Unmarshal([]byte(text), &passes[i]); err != nil {
				return 0, nil, fmt.Errorf("the pass of %s: %w", feed, err)
			}
		}
	}
	return asked, passes, nil
}
