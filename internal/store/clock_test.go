package store_test

import (
	"context"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// A clock is a client hook that puts scripts and event IDs on the test's time, so
// that timing rules are exact on a real Redis too. It changes one call in each
// script: TIME. Locks still expire by the server's own clock.
type clock struct {
	now     time.Time
	seq     uint64
	patched map[any]string // the hash of each patched script, by that of its original
}

const clockKey = "test:clock"

func (c *clock) rewrite(cmd redis.Cmder) {
	switch args := cmd.Args(); cmd.Name() {
	case "eval":
		source, _ := args[1].(string)
		patched := strings.Replace(source, "call('TIME')", "{0, call('GET', '"+clockKey+"')}", 1)
		args[1], c.patched[redis.NewScript(source).Hash()] = patched, redis.NewScript(patched).Hash()
	case "evalsha":
		if hash, ok := c.patched[args[1]]; ok {
			args[1] = hash
		}
	case "xadd":
		c.seq += 1000 // leaves room for the events that scripts add
		args[2] = store.ID{Ms: uint64(c.now.UnixMilli()), Seq: c.seq}.String()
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
		for _, cmd := range cmds {
			c.rewrite(cmd)
		}
		return next(ctx, cmds)
	}
}

func withClock(rdb *redis.Client) *clock {
	c := &clock{patched: map[any]string{}}
	rdb.AddHook(c)
	return c
}
