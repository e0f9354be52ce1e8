package store

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"
)

// A Turn is all that a worker has to say to one queue: the rebuilds that ended,
// at most MaxBatch of each kind, and then a Claim if it has slots.
type Turn struct {
	Commits  []Commit
	Failures []Failure
	Claim    Claim
}

// Turned is Redis's answer to a Turn.
type Turned struct {
	Committed []Committed // one for each Commit
	Outgoing  string      // the entry that holds their on_change invalidations, if any
	Claimed   []Rebuild
	Next      time.Duration // until there may be more to claim
}

// Take sends a Turn in one round trip. After an error, send all of it again.
func (q *Queue) Take(ctx context.Context, t Turn) (Turned, error) {
	var commit, fail, claim call
	if len(t.Commits) > 0 {
		commit = call{script: commitScript, args: q.commitArgs(t.Commits)}
	}
	if len(t.Failures) > 0 {
		fail = call{script: failScript, args: q.failArgs(t.Failures)}
	}
	if t.Claim.Slots > 0 {
		claim = call{script: claimScript, args: q.claimArgs(t.Claim)}
	}
	turned := Turned{Next: Never}
	err := q.pipeline(ctx, &commit, &fail, &claim)
	if err == nil && commit.cmd != nil {
		turned.Committed, turned.Outgoing, err = committed(commit.cmd)
	}
	if err == nil && claim.cmd != nil {
		turned.Claimed, turned.Next, err = claimed(claim.cmd, t.Claim)
	}
	return turned, err
}

type call struct {
	script *redis.Script // nil for no call
	args   []any
	cmd    *redis.Cmd
}

func (q *Queue) pipeline(ctx context.Context, calls ...*call) error {
	pipe := q.store.rdb.Pipeline()
	for _, c := range calls {
		if c.script != nil {
			c.cmd = c.script.EvalSha(ctx, pipe, q.script, c.args...)
		}
	}
	if _, err := pipe.Exec(ctx); !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return err
	}
	// A pipeline does not fall back to EVAL by itself.
	for _, c := range calls {
		if c.script != nil && c.cmd.Err() != nil {
			if c.cmd = q.run(ctx, c.script, c.args); c.cmd.Err() != nil {
				return c.cmd.Err()
			}
		}
	}
	return nil
}
