package ops

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// Warnings lists the ways in which this Redis could lose changes, one line each.
// The aggregates in configured count as handled, though no worker may run yet.
//
// It scans all of Redis's keys. A check that Redis refuses becomes a warning.
func (f Fleet) Warnings(ctx context.Context, configured []string) ([]string, error) {
	warnings, err := f.serverWarnings(ctx)
	if err != nil {
		return nil, err
	}
	streams, err := f.streamWarnings(ctx, configured)
	if isRefusal(err) {
		return append(warnings, fmt.Sprintf("cannot look for streams that no worker handles: %v", err)), nil
	}
	return append(warnings, streams...), err
}

// isRefusal tells an answer of Redis's from a failure to reach it.
func isRefusal(err error) bool {
	var refusal redis.Error
	return errors.As(err, &refusal)
}

func (f Fleet) serverWarnings(ctx context.Context) (warnings []string, err error) {
	cluster, ok := f.store.Redis().(*redis.ClusterClient)
	if !ok {
		return checkServer(ctx, f.store.Redis(), "Redis")
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error {
		found, err := checkServer(ctx, master, "Redis at "+master.Options().Addr)
		mu.Lock()
		defer mu.Unlock()
		warnings = append(warnings, found...)
		return err
	})
	slices.Sort(warnings)
	return warnings, err
}

// checkServer reads INFO, since hosted services forbid CONFIG.
func checkServer(ctx context.Context, server redis.UniversalClient, name string) (warnings []string, err error) {
	info := redis.NewInfoCmd(ctx, "info")
	if err := server.Process(ctx, info); isRefusal(err) {
		return []string{fmt.Sprintf("cannot check the eviction policy and persistence of %s, nor hold back as it fills, nor notice when it goes back: %v", name, err)}, nil
	} else if err != nil {
		return nil, err
	}
	if version := info.Item("Server", "redis_version"); version != "" {
		if major, _ := strconv.Atoi(strings.Split(version, ".")[0]); major < 7 {
			return nil, fmt.Errorf("%s is version %s; Settle needs 7.0 or later", name, version)
		}
	}
	if info.Item("Replication", "master_replid") == "" {
		warnings = append(warnings, name+" does not tell its replication ID, so Settle cannot notice when it goes back to an older state")
	}
	switch policy := info.Item("Memory", "maxmemory_policy"); policy {
	case "noeviction":
	case "":
		warnings = append(warnings, name+" does not tell its eviction policy; make sure that it is noeviction")
	default:
		warnings = append(warnings, fmt.Sprintf("%s has maxmemory-policy %s, so when it is full it may drop values, locks or pending changes; set noeviction", name, policy))
	}
	if info.Item("Memory", "maxmemory") == "" {
		warnings = append(warnings, name+" does not tell its maxmemory, so Settle cannot hold back as it fills; watch its memory yourself")
	}
	// INFO does not say whether snapshots are scheduled.
	switch info.Item("Persistence", "aof_enabled") {
	case "1":
	case "":
		warnings = append(warnings, name+" does not tell its persistence; make sure that appendonly is on")
	default:
		warnings = append(warnings, name+" has no AOF persistence, so a crash loses every change since its last snapshot, if it takes any; set appendonly yes")
	}
	return warnings, nil
}

func (f Fleet) streamWarnings(ctx context.Context, configured []string) (warnings []string, err error) {
	workers, err := fleet.Workers(ctx, f.store)
	if err != nil {
		return nil, err
	}
	handled := slices.Clone(configured)
	for _, w := range workers {
		handled = slices.AppendSeq(handled, maps.Keys(w.Aggregates))
	}
	slices.Sort(handled)
	handled = slices.Compact(handled)

	streams, err := f.store.Streams(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range streams {
		if slices.Contains(handled, name) {
			continue
		}
		advice := didYouMean(name, slices.Values(handled))
		if invalid := event.CheckAggregate(name); invalid != nil {
			warnings = append(warnings, fmt.Sprintf("no worker can handle the stream of %.80q: %v%s", name, invalid, advice))
			continue
		}
		stats, err := queue.Of(f.store, name).Stats(ctx)
		if err != nil {
			return nil, err
		}
		if advice == "" {
			advice = fmt.Sprintf(`; start one, or drop the aggregate with "settle purge %s"`, name)
		}
		warnings = append(warnings, fmt.Sprintf("no worker handles the stream of %q, whose backlog is %d%s", name, stats.Backlog, advice))
	}
	return warnings, nil
}
