package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/text"
)

// ErrNotReplicated means that the master has an invalidation, but too few replicas do.
var ErrNotReplicated = errors.New("too few replicas hold the invalidation")

// replicaPatience is well under a client's default read timeout.
const replicaPatience = time.Second

// Settle's own fields in an entry: the first, and the last.
const (
	hopsField  = "_settle_hops"  // how many aggregates have passed the change on unbuilt
	countField = "_settle_count" // how many identical invalidations the entry stands for
)

// Emit appends valid invalidations to their streams in one round trip, and waits
// until that many replicas hold them. Identical ones share an entry and a receipt.
func (s *Store) Emit(ctx context.Context, invs []event.Invalidation, replicas int) ([]event.Receipt, error) {
	if slices.ContainsFunc(invs, IsForAllTagged) {
		return s.emitSpread(ctx, invs, replicas)
	}
	return s.emit(ctx, invs, replicas, 0)
}

func (s *Store) emit(ctx context.Context, invs []event.Invalidation, replicas, hops int) ([]event.Receipt, error) {
	if err := keyspace.CheckNamespace(s.namespace); err != nil {
		return nil, err
	}
	if err := s.CheckFormat(ctx); err != nil {
		return nil, err
	}
	var (
		entries = make([]outbound, 0, len(invs))
		entryOf = make([]int, len(invs))
		seen    = make(map[event.Invalidation]int, len(invs))
	)
	for i, inv := range invs {
		at, ok := seen[inv]
		if !ok {
			at, seen[inv] = len(entries), len(entries)
			entries = append(entries, outbound{inv: inv, hops: hops})
		}
		entries[at].count++
		entryOf[i] = at
	}

	if err := s.append(ctx, entries, replicas); err != nil {
		return nil, s.narrow(err, entries)
	}
	receipts := make([]event.Receipt, len(invs))
	for i, at := range entryOf {
		if entries[at].receipt == "" {
			entries[at].receipt = receipt(invs[i], entries[at].cmd.Val())
		}
		receipts[i] = entries[at].receipt
	}
	return receipts, nil
}

type outbound struct {
	inv     event.Invalidation
	count   int
	hops    int
	cmd     *redis.StringCmd
	receipt event.Receipt
}

func (s *Store) xadd(ctx context.Context, e *outbound) redis.Cmder {
	args := append(make([]any, 0, 7), "xadd", s.keys(e.inv.Aggregate).events(), "*")
	if e.hops > 0 {
		args = append(args, hopsField, e.hops)
	}
	switch {
	case e.inv.All:
		args = append(args, "all", "1")
	case e.inv.Prefix != "":
		args = append(args, "prefix", e.inv.Prefix)
	case e.inv.Tag != "":
		args = append(args, "tag", e.inv.Tag)
	default:
		args = append(args, "key", e.inv.Key)
	}
	if e.inv.Reason != "" {
		args = append(args, "reason", text.Cut(e.inv.Reason, event.MaxReasonLen))
	}
	if e.inv.Now {
		args = append(args, "now", "1")
	}
	if e.inv.TraceParent != "" {
		args = append(args, "traceparent", text.Cut(e.inv.TraceParent, event.MaxReasonLen))
	}
	if e.count > 1 {
		args = append(args, countField, strconv.Itoa(e.count))
	}
	e.cmd = redis.NewStringCmd(ctx, args...)
	return e.cmd
}

// append sends entries. WAIT counts only the writes of its own connection, so on
// a Cluster each master gets a pipeline of its own.
func (s *Store) append(ctx context.Context, entries []outbound, replicas int) error {
	shards, sharded := s.rdb.(cluster)
	if !sharded || replicas == 0 {
		cmds := make([]redis.Cmder, len(entries))
		for i := range entries {
			cmds[i] = s.xadd(ctx, &entries[i])
		}
		return send(ctx, s.rdb, cmds, replicas)
	}

	// A master's own client follows no redirection, so look again when a slot has moved.
	for attempt := 1; ; attempt++ {
		err := s.appendByMaster(ctx, shards, entries, replicas)
		if err == nil || errors.Is(err, ErrNotReplicated) {
			return err
		}
		shards.ReloadState(ctx)
		if attempt == 10 || !strings.HasPrefix(err.Error(), "MOVED ") && !strings.HasPrefix(err.Error(), "ASK ") {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(time.Duration(attempt) * 20 * time.Millisecond):
		}
	}
}

func (s *Store) appendByMaster(ctx context.Context, shards cluster, entries []outbound, replicas int) error {
	cmds := map[*redis.Client][]redis.Cmder{}
	for i := range entries {
		master, err := shards.MasterForKey(ctx, s.keys(entries[i].inv.Aggregate).events())
		if err != nil {
			return err
		}
		cmds[master] = append(cmds[master], s.xadd(ctx, &entries[i]))
	}
	// One that is down must not keep the others from getting theirs.
	var failures []error
	for master, cmds := range cmds {
		failures = append(failures, send(ctx, master, cmds, replicas))
	}
	if i := slices.IndexFunc(failures, func(err error) bool { return errors.Is(err, ErrNotReplicated) }); i >= 0 {
		return failures[i]
	}
	return cmp.Or(failures...)
}

func send(ctx context.Context, rdb redis.UniversalClient, cmds []redis.Cmder, replicas int) error {
	if len(cmds) == 1 && replicas == 0 {
		return rdb.Process(ctx, cmds[0])
	}
	wait := redis.NewIntCmd(ctx, "wait", replicas, replicaPatience.Milliseconds())
	if replicas > 0 {
		cmds = append(cmds, wait)
	}
	pipe := rdb.Pipeline()
	if err := pipe.BatchProcess(ctx, cmds...); err != nil {
		return err
	}
	_, err := pipe.Exec(ctx)
	if replicas > 0 && wait.Err() != nil {
		for _, cmd := range cmds {
			cmd.SetErr(cmp.Or(cmd.Err(), wait.Err())) // none counts as accepted
		}
	} else if wait.Val() < int64(replicas) {
		return fmt.Errorf("%w: %d of %d after %v; send it again", ErrNotReplicated, wait.Val(), replicas, replicaPatience)
	}
	return err
}
