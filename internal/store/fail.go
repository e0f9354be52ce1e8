package store

import (
	"cmp"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store/script"
)

var failStep = newStep[failArgs, script.None]("fail")

const (
	maxErrorLen   = 512
	maxRetryDelay = time.Hour
)

// A Failure ends a rebuild that has no result.
type Failure struct {
	Rebuild   *Rebuild
	Err       error         // nil hands the key back, and counts as no failure
	Delay     time.Duration // the least time to the retry
	Permanent bool
	Invalid   bool // the key itself is at fault
}

type (
	failArgs struct {
		Failures []failure `lua:"failures"`
	}
	failure struct {
		owner
		Error     string `lua:"error,optional"`
		Delay     Millis `lua:"delay,optional"`
		Permanent bool   `lua:"permanent,optional"`
		Invalid   bool   `lua:"invalid,optional"`
	}
)

func (q *Queue) failCall(failures []Failure) script.Call[script.None] {
	args := failArgs{make([]failure, len(failures))}
	for i, f := range failures {
		args.Failures[i] = failure{owner: f.Rebuild.owner(), Delay: ToMillis(min(f.Delay, maxRetryDelay)), Permanent: f.Permanent, Invalid: f.Invalid}
		if f.Err != nil {
			args.Failures[i].Error = cmp.Or(text.Cut(f.Err.Error(), maxErrorLen), "an error with no message")
		}
	}
	return failStep.call(q, args)
}
