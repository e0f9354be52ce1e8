package store

import (
	"time"

	"github.com/settle/settle/internal/text"
)

var failScript = step("include/finish", "fail")

const (
	maxErrorLen   = 512
	maxRetryDelay = time.Hour
)

// A Failure ends a rebuild that has no result.
type Failure struct {
	Rebuild   *Rebuild
	Err       error         // nil hands the key back, to be claimed again at once
	Delay     time.Duration // the least time to the retry
	Permanent bool
	Invalid   bool // the key itself is at fault
}

func (q *Queue) failArgs(failures []Failure) []any {
	args := q.args(4 * len(failures))
	for _, f := range failures {
		var cause string
		if f.Err != nil {
			cause = encode(struct {
				Error     string `json:"error"`
				Delay     Millis `json:"delay"`
				Permanent bool   `json:"permanent"`
				Invalid   bool   `json:"invalid"`
			}{text.Cut(f.Err.Error(), maxErrorLen), ToMillis(min(f.Delay, maxRetryDelay)), f.Permanent, f.Invalid})
		}
		args = append(args, f.Rebuild.Key, f.Rebuild.token, f.Rebuild.Fence, cause)
	}
	return args
}
