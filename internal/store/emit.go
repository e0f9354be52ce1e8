package store

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/keyspace"
	"github.com/settle/settle/internal/text"
)

// ErrNotReplicated means that the master has an invalidation, but too few replicas do.
var ErrNotReplicated = errors.New("too few replicas hold the invalidation")

// replicaPatience is well under a client's default read timeout.
const replicaPatience = time.Second

// countField says, in an entry, how many identical invalidations it stands for.
const countField = "_settle_count"

// Emit appends valid invalidations to their streams in one round trip, and waits
// until that many replicas hold them. Identical ones share an entry and a receipt.
func (s *Store) Emit(ctx context.Context, invs []event.Invalidation, replicas int) ([]event.Receipt, error) {
	if err := keyspace.CheckNamespace(s.namespace); err != nil {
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
			entries = append(entries, outbound{inv: inv})
		}
		entries[at].count++
		entryOf[i] = at
	}

	if err := s.append(ctx, entries, replicas); err != nil {
		return nil, err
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
	cmd     *redis.StringCmd
	receipt event.Receipt
}

func (s *Store) xadd(ctx context.Context, e *outbound) redis.Cmder {
	args := append(make([]any, 0, 7), "xadd", s.keys(e.inv.Aggregate).events(), "*")
	switch {
	case e.inv.All:
		args = append(args, "all", "1")
	case e.inv.Prefix != "":
		args = append(args, "prefix", e.inv.Prefix)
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
	for master, cmds := range cmds {
		if err := send(ctx, master, cmds, replicas); err != nil {
			return err
		}
	}
	return nil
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
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	if wait.Val() < int64(replicas) {
		return fmt.Errorf("%w: %d of %d after %v; send it again", ErrNotReplicated, wait.Val(), replicas, replicaPatience)
	}
	return nil
}
