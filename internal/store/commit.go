package store

import (
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/internal/store/script"
)

var commitStep = newStep[commitArgs, commitResults]("commit")

// Built describes a rebuild's result.
type Built struct {
	Data        []byte
	ContentType string
	Absent      bool
	InDoubt     bool // the absence is, so it is checked again if it replaces a value
	Changed     bool // whatever the digest says
	Took, TTL   time.Duration
	Tags        []string
	Dependents  []Dependent // sent on if the result changed
}

// A Commit is a rebuild's result, encoded for the script.
type Commit struct{ result result }

// tagWeight is how many bytes of a value cost Redis as much time as one byte of tags.
const tagWeight = 16

// Size returns about how many bytes the Commit takes on the wire, with its tags weighted.
func (c *Commit) Size() int {
	return len(c.result.Value) + len(c.result.NoticeHead) + len(c.result.NoticeTail) + tagWeight*len(c.result.Tags)
}

// Committed is what became of a Commit.
type Committed struct {
	Outcome   string `lua:"outcome"`   // "stored", "unchanged", "fenced", or "released" if Redis has no room for it
	Staleness Millis `lua:"staleness"` // from the oldest event to the commit; 0 with no event
}

type (
	commitArgs struct {
		Results []result `lua:"results"`
	}
	result struct {
		owner
		Digest string `lua:"digest,optional"` // none counts as a change
		Value  []byte `lua:"value"`           // from its digest on; the script writes the start of the header
		TTL    Millis `lua:"ttl,text"`
		// The script puts the time between these halves of an event.Notification.
		NoticeHead string `lua:"notice_head"`
		NoticeTail string `lua:"notice_tail"`
		Dependents string `lua:"dependents,optional"` // JSON objects, with commas between
		Tags       string `lua:"tags,optional"`
		InDoubt    bool   `lua:"in_doubt,optional"`
	}
	commitResults struct {
		Committed []Committed `lua:"committed"`
		Outgoing  string      `lua:"outgoing"`
	}
)

// NewCommit does the costly encoding, so that rebuilds can do it side by side.
func (q *Queue) NewCommit(r *Rebuild, b Built) Commit {
	digest, value := encodeValue(b)
	if b.Changed {
		digest = ""
	}
	dependents := make([]string, len(b.Dependents))
	for i, inv := range b.Dependents {
		dependents[i] = encode(inv)
	}
	return Commit{result{
		Value:      value,
		owner:      r.owner(),
		Digest:     digest,
		InDoubt:    b.InDoubt,
		TTL:        ToMillis(b.TTL),
		NoticeHead: `{"aggregate":"` + q.Aggregate + `","key":` + encode(r.Key) + `,"version":` + strconv.FormatInt(r.Fence, 10) + `,"built_at":"`,
		NoticeTail: `","absent":` + strconv.FormatBool(b.Absent) + `,"reason":` + encode(r.Reason) + `,"events":` + strconv.Itoa(r.Events) + "}",
		Tags:       strings.Join(b.Tags, separator),
		Dependents: strings.Join(dependents, ","),
	}}
}

func (q *Queue) commitCall(commits []Commit) script.Call[commitResults] {
	results := make([]result, len(commits))
	for i, commit := range commits {
		results[i] = commit.result
	}
	return commitStep.call(q, commitArgs{results})
}
