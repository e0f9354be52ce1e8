package store

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"time"

	"github.com/settle/settle/internal/store/script"
)

// rejoinTime is how long workers and feeds get to report to a Redis that has forgotten them.
const rejoinTime = ReportEvery + time.Second

var (
	barrierAskScript  = newScript[barrierAskArgs, barrierAsked]("barrier_ask")
	barrierPassScript = newScript[barrierPassArgs, script.None]("barrier_pass")
)

type (
	barrierAskArgs struct {
		RejoinTime Millis `lua:"rejoin_time"`
	}
	barrierAsked struct {
		Number    int64  `lua:"number,text"`
		Rejoining Millis `lua:"rejoining"`
	}
	barrierPassArgs struct {
		Feed   string `lua:"feed"`
		Number int64  `lua:"number,text"`
		Pass   string `lua:"pass"`
	}
)

// A Pass says that a feed has sent on all that it had when a barrier was asked for.
type Pass struct {
	Barrier int64             `json:"barrier,string"`
	Except  map[string]string `json:"except,omitempty"` // aggregates for which it cannot say so, and why
}

// BarrierChannels are where barriers are asked for, and where feeds say that they have passed one.
func (s *Store) BarrierChannels() (asked, passed string) {
	return s.fleet().barrier() + ":asked", s.fleet().barrier() + ":passed"
}

// AskBarrier asks every feed to catch up, and returns a number that rises with each call.
// If Redis was emptied just now, rejoining is how long it may take for all leads to be back.
func (s *Store) AskBarrier(ctx context.Context) (number int64, rejoining time.Duration, err error) {
	k, args := s.fleet(), barrierAskArgs{RejoinTime: ToMillis(rejoinTime)}
	asked, err := barrierAskScript.With([]string{k.barrier(), k.rejoining(), k.format(), k.absent()}, args).Run(ctx, s.rdb)
	return asked.Number, asked.Rejoining.Duration(), err
}

// PassBarrier records a feed's pass, unless a replica of it has passed a later barrier.
func (s *Store) PassBarrier(ctx context.Context, feed Lead, pass Pass) error {
	args := barrierPassArgs{Feed: feed.String(), Number: pass.Barrier, Pass: encode(pass)}
	_, err := barrierPassScript.With([]string{s.fleet().barrier(), s.fleet().absent()}, args).Run(ctx, s.rdb)
	return err
}

// Barrier returns the last barrier that was asked for, and the last pass of each of the feeds.
func (s *Store) Barrier(ctx context.Context, feeds ...Lead) (asked int64, passes []Pass, err error) {
	fields := []string{"asked"}
	for _, feed := range feeds {
		fields = append(fields, feed.String())
	}
	stored, err := s.rdb.HMGet(ctx, s.fleet().barrier(), fields...).Result()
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
