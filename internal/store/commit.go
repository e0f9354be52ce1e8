package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
)

var commitScript = step("include/finish", "commit")

// A Commit is a rebuild's result, encoded for the script.
type Commit struct {
	args [8]any
	// Size is about how many bytes it takes on the wire.
	Size int
}

// Built describes a rebuild's result.
type Built struct {
	Data        []byte
	ContentType string
	Absent      bool
	Changed     bool // whatever the digest says
	Took, TTL   time.Duration
	Dependents  []event.Invalidation // sent on if the result changed
}

// NewCommit does the costly encoding, so that rebuilds can do it side by side.
func (q *Queue) NewCommit(r *Rebuild, b Built) Commit {
	fence := strconv.FormatInt(r.Fence, 10)
	digest, rest := encodeValue(b)
	if b.Changed {
		digest = ""
	}
	// The script puts the time between the two halves of an event.Notification.
	before := `{"aggregate":"` + q.Aggregate + `","key":` + encode(r.Key) + `,"version":` + fence + `,"built_at":"`
	after := `","absent":` + strconv.FormatBool(b.Absent) + `,"reason":` + encode(r.Reason) + `,"events":` + strconv.Itoa(r.Events) + "}"
	dependents := make([]string, len(b.Dependents))
	for i, inv := range b.Dependents {
		dependents[i] = encode(inv)
	}
	return Commit{
		args: [...]any{r.Key, r.token, fence, digest, rest, before, after, strings.Join(dependents, ",")},
		Size: len(rest) + len(before) + len(after),
	}
}

// Committed is what became of a Commit.
type Committed struct {
	Outcome   string        // "stored", "unchanged" or "fenced"
	Staleness time.Duration // from the oldest event to the commit; negative with no event
}

func (q *Queue) commitArgs(commits []Commit) []any {
	args := q.args(8 * len(commits))
	for i := range commits {
		args = append(args, commits[i].args[:]...)
	}
	return args
}

func committed(cmd *redis.Cmd) (results []Committed, outgoing string, err error) {
	r := replyOf(cmd)
	outgoing = r.string()
	results = make([]Committed, 0, len(r.values)/2)
	for r.more() {
		results = append(results, Committed{Outcome: r.string(), Staleness: Millis(r.int()).Duration()})
	}
	return results, outgoing, r.err
}
