package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

var claimScript = step("claim")

// A Claim asks for keys to rebuild. After an error, send the same Claim again:
// it may have taken keys whose names were lost with its reply.
type Claim struct {
	Worker string
	Number int64 // rises with each new Claim of the worker on this queue
	Lease  time.Duration
	Slots  int
}

func (c Claim) token() string { return c.Worker + ":" + strconv.FormatInt(c.Number, 10) }

// A Rebuild is a claimed key.
type Rebuild struct {
	Key          string
	Fence        int64
	Attempt      int
	Events       int
	Reason       string
	TraceParents []string
	token        string
}

func (q *Queue) claimArgs(c Claim) []any {
	return append(q.args(5), c.Worker, c.Number, c.token(), int64(ToMillis(c.Lease)), min(c.Slots, MaxBatch))
}

func claimed(cmd *redis.Cmd, c Claim) (rebuilds []Rebuild, next time.Duration, err error) {
	r, token := replyOf(cmd), c.token()
	next = r.delay()
	fence, _ := strconv.ParseInt(r.string(), 10, 64)
	rebuilds = make([]Rebuild, 0, len(r.values)/5)
	for r.more() {
		rebuilds = append(rebuilds, Rebuild{
			Key: r.string(), Fence: fence, Attempt: int(r.int()), Events: int(r.int()),
			Reason: r.string(), TraceParents: strings.Fields(r.string()), token: token,
		})
	}
	return rebuilds, next, r.err
}
