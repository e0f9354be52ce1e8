package store

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
)

// A History names what an aggregate's state rests on. While it stays the same, Redis has lost nothing.
type History struct {
	Server
	Epoch state.Time `json:"epoch"`
}

// A Server is what INFO tells of one. It is zero for one that does not tell.
type Server struct {
	// Replication changes whenever Redis may have gone back: on a restart, and on a failover.
	Replication string `json:"replication,omitempty"`
	// Run stays the same while one process has taken nothing from a master. Then it has not gone back.
	// Replication changes more often: a backup by `redis-cli --rdb` is enough.
	Run string `json:"run,omitempty"`
	// Evicted counts keys, under a policy that may evict any.
	Evicted string `json:"evicted,omitempty"`
}

const streamDeleted = "its stream or its consumer group was deleted"

// lossSince passes over what either side could not tell.
func (h History) lossSince(stored History) string {
	isSameRun := h.Run != "" && h.Run == stored.Run
	switch bothTell := h.Replication != "" && stored.Replication != ""; {
	case bothTell && h.Replication != stored.Replication && !isSameRun:
		return "Redis has restarted or failed over"
	case bothTell && h.Evicted != stored.Evicted:
		return "Redis has evicted keys; set its maxmemory-policy to noeviction"
	case stored.Epoch != 0 && h.Epoch != stored.Epoch:
		return streamDeleted
	}
	return ""
}

// master returns the server that holds a key, and its address on a Cluster.
func (s *Store) master(ctx context.Context, key string) (server redis.UniversalClient, address string, err error) {
	shards, isSharded := s.rdb.(Cluster)
	if !isSharded {
		return s.rdb, "", nil
	}
	master, err := shards.MasterForKey(ctx, key)
	if err != nil {
		return nil, "", err
	}
	return master, master.Options().Addr, nil
}

// Some services refuse INFO in a script, so Go asks.
func newServerInfo(ctx context.Context) *redis.InfoCmd {
	return redis.NewInfoCmd(ctx, "info", "server", "replication", "memory", "stats")
}

// ServerOf asks the server that holds a key.
func (s *Store) ServerOf(ctx context.Context, key string) (Server, error) {
	master, _, err := s.master(ctx, key)
	if err != nil {
		return Server{}, err
	}
	info := newServerInfo(ctx)
	_ = master.Process(ctx, info)
	return serverIn(info)
}

// queueServer asks in the pipeline's round trip, and so on its connection, unless a Cluster would send that to any node.
func (s *Store) queueServer(ctx context.Context, pipe redis.Pipeliner, k Keys) (result func() (Server, error)) {
	if s.Sharded() {
		return func() (Server, error) { return s.ServerOf(ctx, k.State()) }
	}
	info := newServerInfo(ctx)
	_ = pipe.Process(ctx, info)
	return func() (Server, error) { return serverIn(info) }
}

func serverIn(info *redis.InfoCmd) (Server, error) {
	if IsOutage(info.Err()) {
		return Server{}, info.Err()
	}
	server := Server{Replication: info.Item("Replication", "master_replid")}
	if run, taken := info.Item("Server", "run_id"), info.Item("Stats", "total_net_repl_input_bytes"); run != "" && taken != "" {
		server.Run = run + " " + taken
	}
	if evicted := info.Item("Stats", "evicted_keys"); evicted != "0" && CheckEviction(info) != nil {
		server.Evicted = evicted
	}
	return server, nil
}

// ErrEvicts means that Redis is set up as a cache of all its keys.
var ErrEvicts = errors.New("so when it is full it evicts pending changes, and values would read as fresh that are not; set noeviction")

// CheckEviction takes an answer to INFO.
func CheckEviction(info *redis.InfoCmd) error {
	if policy := info.Item("Memory", "maxmemory_policy"); strings.HasPrefix(policy, "allkeys-") {
		return fmt.Errorf("maxmemory-policy is %s, %w", policy, ErrEvicts)
	}
	return nil
}

// RefuseEviction returns ErrEvicts if that holds for any master which answers.
func (s *Store) RefuseEviction(ctx context.Context) error {
	check := func(ctx context.Context, master redis.UniversalClient) error {
		info := newServerInfo(ctx)
		_ = master.Process(ctx, info)
		return CheckEviction(info)
	}
	shards, isSharded := s.rdb.(Cluster)
	if !isSharded {
		return check(ctx, s.rdb)
	}
	if err := shards.ForEachMaster(ctx, func(ctx context.Context, master *redis.Client) error { return check(ctx, master) }); errors.Is(err, ErrEvicts) {
		return err
	}
	return nil
}
