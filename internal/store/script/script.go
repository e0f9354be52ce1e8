// Package script runs Lua scripts in Redis whose arguments and results have names.
//
// A script takes one Go struct and returns another:
//
//	type args struct {                          local args = require 'args'
//		Key   string `lua:"key"`                local reply = require 'reply'
//		Limit int    `lua:"limit,optional"`
//	}                                           local size = redis.call('ZCARD', args.key)
//	type results struct {                       return reply {full = size >= (args.limit or 10)}
//		Full bool `lua:"full"`
//	}
//
// A field is text, bytes, an integer or a boolean; or a list of those, or of structs
// of those. An optional argument is nil in Lua if it is zero in Go. A number that is
// tagged "text" reaches Lua as its digits: to pass on to Redis, or to keep over 14 of them.
package script

import (
	"context"
	"fmt"
	"reflect"

	"github.com/redis/go-redis/v9"
)

// None stands for the arguments or the results of a script that has none.
type None struct{}

// A Script takes the struct Args, and returns the struct Results.
type Script[Args, Results any] struct{ *compiled }

type compiled struct {
	name          string
	lua           *redis.Script
	args, results []field
}

// New makes the script in the file name.lua, with all that it requires.
func New[Args, Results any](files Files, name string) Script[Args, Results] {
	args, results := fieldsOf(reflect.TypeFor[Args]()), fieldsOf(reflect.TypeFor[Results]())
	source := files.bundle(name, map[string]string{"args": argsModule(args), "reply": replyModule(results)})
	return Script[Args, Results]{&compiled{name, redis.NewScript(source), args, results}}
}

// A Call is a script with its input, ready to send.
type Call[Results any] struct {
	*compiled
	keys   []string
	argv   []any
	queued *redis.Cmd
}

// With prepares a call.
func (s Script[Args, Results]) With(keys []string, args Args) Call[Results] {
	return Call[Results]{compiled: s.compiled, keys: keys, argv: encode(s.args, reflect.ValueOf(args))}
}

// Queue adds the call to a pipeline. [Exec] that, and then call Run for the results.
func (c *Call[Results]) Queue(ctx context.Context, pipe redis.Pipeliner) {
	c.queued = c.lua.EvalSha(ctx, pipe, c.keys, c.argv...)
}

// Exec executes a pipeline of calls. One whose script Redis lacks is left for its Run to send again.
func Exec(ctx context.Context, pipe redis.Pipeliner) error {
	if _, err := pipe.Exec(ctx); !redis.HasErrorPrefix(err, "NOSCRIPT") {
		return err
	}
	return nil
}

// Run sends the call, unless a pipeline has, and returns its results.
func (c Call[Results]) Run(ctx context.Context, rdb redis.Scripter) (results Results, err error) {
	cmd := c.queued
	// A pipeline does not fall back to EVAL by itself.
	if cmd == nil || redis.HasErrorPrefix(cmd.Err(), "NOSCRIPT") {
		cmd = c.lua.Run(ctx, rdb, c.keys, c.argv...)
	}
	if cmd.Err() != nil || len(c.results) == 0 {
		return results, cmd.Err()
	}
	values, _ := cmd.Val().([]any)
	if err := decode(c.results, reflect.ValueOf(&results).Elem(), values); err != nil {
		return results, fmt.Errorf("unexpected reply from the script %s: %w", c.name, err)
	}
	return results, nil
}
