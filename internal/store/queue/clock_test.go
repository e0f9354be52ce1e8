package queue_test

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
)

// A clock is a client hook that puts scripts and event IDs on the test's time, so that timing
// rules are exact on a real Redis too. It changes one call in each script: TIME.
type clock struct {
	now     time.Time
	seq     uint64
	patched map[any]string // the hash of each patched script, by that of its original

	resends   func() bool // whether a pipeline of scripts is sent twice, as go-redis does after a lost reply
	meanwhile []func()    // one runs before each of the next pipelines, unless it is nil
}

const clockKey = "test:clock"

func (c *clock) rewrite(cmd redis.Cmder) {
	switch args := cmd.Args(); cmd.Name() {
	case "eval":
		source, _ := args[1].(string)
		patched := strings.Replace(source, "redis.call('TIME')", "{0, redis.call('GET', '"+clockKey+"')}", 1)
		args[1], c.patched[redis.NewScript(source).Hash()] = patched, redis.NewScript(patched).Hash()
	case "evalsha":
		if hash, ok := c.patched[args[1]]; ok {
			args[1] = hash
		}
	case "xadd":
		c.seq += 1000 // leaves room for the events that scripts add
		args[2] = state.ID{Ms: uint64(c.now.UnixMilli()), Seq: c.seq}.String()
	}
}

func (c *clock) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *clock) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.rewrite(cmd)
		return next(ctx, cmd)
	}
}

func (c *clock) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		if pending := c.meanwhile; len(pending) > 0 {
			if c.meanwhile = nil; pending[0] != nil {
				pending[0]()
			}
			c.meanwhile = pending[1:]
		}
		for _, cmd := range cmds {
			c.rewrite(cmd)
		}
		if c.resends != nil && cmds[0].Name() == "evalsha" && c.resends() {
			_ = next(ctx, cmds)
		}
		return next(ctx, cmds)
	}
}

func withClock(rdb *redis.Client) *clock {
	c := &clock{patched: map[any]string{}}
	rdb.AddHook(c)
	return c
}
