// Package delivery gets invalidations into their streams: from apps, from feeds, and from one aggregate to its dependents.
package delivery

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
	"github.com/settle/settle/internal/store"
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
func Emit(ctx context.Context, s *store.Store, invs []event.Invalidation, replicas int) ([]event.Receipt, error) {
	if slices.ContainsFunc(invs, IsForAllTagged) {
		return emitSpread(ctx, s, invs, replicas)
	}
	return emit(ctx, s, invs, replicas, 0)
}

func emit(ctx context.Context, s *store.Store, invs []event.Invalidation, replicas, hops int) ([]event.Receipt, error) {
	if err := keyspace.CheckNamespace(s.Namespace()); err != nil {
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

	if err := addEntries(ctx, s, entries, replicas); err != nil {
		return nil, narrow(s, err, entries)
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

func xadd(ctx context.Context, s *store.Store, e *outbound) redis.Cmder {
	e.cmd = redis.NewStringCmd(ctx, e.command(s)...)
	return e.cmd
}

// Command returns the XADD of an invalidation, for a script to run.
func Command(s *store.Store, inv event.Invalidation) []any { return (&outbound{inv: inv}).command(s) }

func (e *outbound) command(s *store.Store) []any {
	args := append(make([]any, 0, 7), "xadd", s.Keys(e.inv.Aggregate).Events(), "*")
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
	return args
}

// addEntries sends entries. WAIT counts only the writes of its own connection, so on
// a Cluster each master gets a pipeline of its own.
func addEntries(ctx context.Context, s *store.Store, entries []outbound, replicas int) error {
	shards, sharded := s.Redis().(store.Cluster)
	if !sharded || replicas == 0 {
		cmds := make([]redis.Cmder, len(entries))
		for i := range entries {
			cmds[i] = xadd(ctx, s, &entries[i])
		}
		return send(ctx, s.Redis(), cmds, replicas)
	}

	// A master's own client follows no redirection, so look again when a slot has moved.
	for attempt := 1; ; attempt++ {
		err := addByMaster(ctx, s, shards, entries, replicas)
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

func addByMaster(ctx context.Context, s *store.Store, shards store.Cluster, entries []outbound, replicas int) error {
	cmds := map[*redis.Client][]redis.Cmder{}
	for i := range entries {
		master, err := shards.MasterForKey(ctx, s.Keys(entries[i].inv.Aggregate).Events())
		if err != nil {
			return err
		}
		cmds[master] = append(cmds[master], xadd(ctx, s, &entries[i]))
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
