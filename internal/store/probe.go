package store

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
)

// probes has one harmless use of each command that Settle needs. K is a key that nothing else uses.
var probes = strings.Split(`time; eval return 0; evalsha 0000000000000000000000000000000000000000 0; publish K x;
	get K; getrange K 0 0; set K x xx; exists K; persist K; pexpire K 1; pexpireat K 1; pttl K;
	hget K x; hgetall K; hmget K x; hdel K x;
	zadd K xx 0 x; zcard K; zcount K 0 0; zrange K 0 0; zrangebylex K - +; zrangebyscore K 0 0; zrem K x; zrevrange K 0 0; zscore K x;
	xadd K nomkstream * x x; xack K x 0-1; xautoclaim K x x 0 0; xdel K 0-1; xlen K; xpending K x; xrange K - +; xrevrange K + -;
	xreadgroup group x x streams K >; xtrim K minid 0; xgroup create K x 0; xgroup delconsumer K x x;
	xinfo consumers K x; xinfo groups K; xinfo stream K;
	hset K x x; hincrby K x 0; unlink K; del K`, ";")

// Probe tries all that workers and clients do, on a key of its own, and returns what Redis refuses.
func (s *Store) Probe(ctx context.Context, aggregates []string, replicas int) error {
	scratch := string(s.Fleet()) + "probe:" + rand.Text()
	commands := slices.Clone(probes)
	if replicas > 0 {
		commands = append(commands, "wait 0 1")
	}
	refused := map[string][]string{} // by the kind of refusal
	try := func(what string, err error) error {
		kind := refusalOf(err)
		if kind != "" {
			refused[kind] = append(refused[kind], what)
		} else if IsOutage(UnlessNil(err)) {
			return err
		}
		return nil
	}
	for _, command := range commands {
		var args []any
		for word := range strings.FieldsSeq(command) {
			args = append(args, strings.ReplaceAll(word, "K", scratch))
		}
		name, _, _ := strings.Cut(strings.TrimSpace(command), " ")
		if err := try(strings.ToUpper(name), s.rdb.Do(ctx, args...).Err()); err != nil {
			return err
		}
	}
	for _, aggregate := range aggregates {
		if err := try("the keys of "+aggregate, s.rdb.XLen(ctx, s.Keys(aggregate).Events()).Err()); err != nil {
			return err
		}
	}
	subscription := s.rdb.Subscribe(ctx, scratch)
	defer subscription.Close()
	_, err := subscription.ReceiveTimeout(ctx, 5*time.Second)
	faults := []error{try("SUBSCRIBE", err)}
	for _, kind := range slices.Sorted(maps.Keys(refused)) {
		faults = append(faults, fmt.Errorf(kind, strings.Join(slices.Compact(refused[kind]), ", ")))
	}
	return errors.Join(faults...)
}

// refusalOf returns the format of a message, unless err is only about the probe's made-up arguments.
func refusalOf(err error) string {
	switch {
	case redis.HasErrorPrefix(err, "NOPERM"):
		return `the user may not use %s; see "The least ACL" in docs/operations.md`
	case redis.HasErrorPrefix(err, "READONLY"):
		return "it is a replica, and refuses %.20s…; name the master"
	case redis.HasErrorPrefix(err, "MOVED"):
		return "it is one node of a Cluster, and refuses %.20s…; set SETTLE_REDIS_MODE=cluster"
	case redis.HasErrorPrefix(err, "unknown command"):
		return "it lacks %s"
	}
	return ""
}
