package store

import (
	"context"
	"time"

	"github.com/settle/settle/internal/store/script"
)

// An Exchange is what a worker sends one queue in one round trip: the rebuilds
// that ended, at most MaxBatch of each kind, and then a Claim if it has slots.
type Exchange struct {
	Commits  []Commit
	Failures []Failure
	Claim    Claim
}

// A Reply is Redis's answer to an Exchange.
type Reply struct {
	Committed []Committed // one for each Commit
	Outgoing  []string    // entries to forward
	Claimed   []Rebuild
	Next      time.Duration // until there may be more to claim
}

func (r *Reply) addOutgoing(id string) {
	if id != "" {
		r.Outgoing = append(r.Outgoing, id)
	}
}

// Send sends an Exchange. After an error, send all of it again.
func (q *Queue) Send(ctx context.Context, e Exchange) (Reply, error) {
	var (
		commit script.Call[commitResults]
		fail   script.Call[script.None]
		claim  script.Call[claimResults]
	)
	rdb := q.store.rdb
	pipe := rdb.Pipeline()
	if len(e.Commits) > 0 {
		commit = q.commitCall(e.Commits)
		commit.Queue(ctx, pipe)
	}
	if len(e.Failures) > 0 {
		fail = q.failCall(e.Failures)
		fail.Queue(ctx, pipe)
	}
	if e.Claim.Slots > 0 {
		claim = claimStep.call(q, e.Claim.args())
		claim.Queue(ctx, pipe)
	}
	if err := script.Exec(ctx, pipe); err != nil {
		return Reply{}, err
	}

	reply := Reply{Next: Never}
	if len(e.Commits) > 0 {
		results, err := commit.Run(ctx, rdb)
		if err != nil {
			return Reply{}, err
		}
		reply.Committed = results.Committed
		reply.addOutgoing(results.Outgoing)
	}
	if len(e.Failures) > 0 {
		if _, err := fail.Run(ctx, rdb); err != nil {
			return Reply{}, err
		}
	}
	if e.Claim.Slots > 0 {
		results, err := claim.Run(ctx, rdb)
		if err != nil {
			return Reply{}, err
		}
		reply.Claimed, reply.Next = e.Claim.rebuildsOf(results), results.Next.duration()
		reply.addOutgoing(results.Outgoing)
	}
	return reply, nil
}
