// Package script runs Lua scripts in Redis. A script may require modules, which Redis's own Lua cannot.
package script

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/redis/go-redis/v9"
)

// A Script is a file of Lua, with all that it requires.
type Script struct{ lua *redis.Script }

// New makes the script in the file name.lua.
func New(files Files, name string) Script { return Script{redis.NewScript(files.bundle(name))} }

// Run runs the script.
func (s Script) Run(ctx context.Context, rdb redis.Scripter, keys []string, args ...any) (Reply, error) {
	return replyOf(s.lua.Run(ctx, rdb, keys, args...))
}

// Queue adds the script to a pipeline. Execute that, and then call result.
func (s Script) Queue(ctx context.Context, rdb redis.Scripter, pipe redis.Pipeliner, keys []string, args ...any) (result func() (Reply, error)) {
	queued := s.lua.EvalSha(ctx, pipe, keys, args...)
	return func() (Reply, error) {
		if redis.HasErrorPrefix(queued.Err(), "NOSCRIPT") { // a pipeline does not fall back to EVAL by itself
			return s.Run(ctx, rdb, keys, args...)
		}
		return replyOf(queued)
	}
}

// ErrOutOfOrder means that a pipeline must be sent again: Redis had forgotten a script, which so ran after the rest.
var ErrOutOfOrder = errors.New("a script ran out of order")

// QueueInOrder is Queue for a script that must run before the commands behind it. Its result may be ErrOutOfOrder.
func (s Script) QueueInOrder(ctx context.Context, rdb redis.Scripter, pipe redis.Pipeliner, keys []string) (result func() (Reply, error)) {
	queued := s.lua.EvalSha(ctx, pipe, keys)
	return func() (Reply, error) {
		if redis.HasErrorPrefix(queued.Err(), "NOSCRIPT") {
			_, err := s.Run(ctx, rdb, keys) // this loads it on the right server
			return nil, cmp.Or(err, ErrOutOfOrder)
		}
		return replyOf(queued)
	}
}

// A Reply is the list that a script returns, to be read in order. What is past its end, or Lua's false, reads as zero.
type Reply []any

func replyOf(cmd *redis.Cmd) (Reply, error) {
	list, _ := cmd.Val().([]any)
	return list, cmd.Err()
}

func (r *Reply) next() (item any) {
	if len(*r) > 0 {
		item, *r = (*r)[0], (*r)[1:]
	}
	return item
}

// Text reads a string.
func (r *Reply) Text() string {
	text, _ := r.next().(string)
	return text
}

// Int reads a number, or its digits.
func (r *Reply) Int() int64 {
	item := r.next()
	number, _ := item.(int64)
	if digits, isText := item.(string); isText {
		number, _ = strconv.ParseInt(digits, 10, 64)
	}
	return number
}

// Bool reads a boolean.
func (r *Reply) Bool() bool { return r.next() != nil }

// List reads a list.
func (r *Reply) List() Reply {
	list, _ := r.next().([]any)
	return list
}

// Flag is how a boolean is passed to a script: as "1", or as nothing.
func Flag(isSet bool) string {
	if isSet {
		return "1"
	}
	return ""
}
