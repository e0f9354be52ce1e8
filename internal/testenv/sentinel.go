package testenv

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const masterName = "main"

// A Sentinel is a master and two replicas, watched by one real Sentinel. More
// Sentinels would only add elections, which can split and take many seconds.
type Sentinel struct {
	tb       testing.TB
	addr     string
	sentinel *redis.SentinelClient
	nodes    []node
}

// StartSentinel starts the group. args go to the three data servers.
func StartSentinel(tb testing.TB, args ...string) *Sentinel {
	tb.Helper()
	master := startNode(tb, args...)
	host, port := master.hostPort()
	s := &Sentinel{tb: tb, nodes: []node{master}}
	for range 2 {
		s.nodes = append(s.nodes, startNode(tb, slices.Concat(args, []string{"--replicaof", host, port})...))
	}
	// Sentinel asks for the replicas when it starts, and then not for ten seconds.
	for _, replica := range s.nodes[1:] {
		replica.awaitSync(master)
	}

	s.addr = FreeAddr(tb)
	_, ownPort, _ := net.SplitHostPort(s.addr)
	config := filepath.Join(tb.TempDir(), "sentinel.conf")
	require.NoError(tb, os.WriteFile(config, fmt.Appendf(nil, `bind %[1]s
port %[2]s
sentinel monitor %[3]s %[1]s %[4]s 1
sentinel down-after-milliseconds %[3]s 2000
sentinel failover-timeout %[3]s 5000
`, host, ownPort, masterName, port), 0o600))
	cmd := exec.CommandContext(tb.Context(), RedisServer(tb), config, "--sentinel")
	require.NoError(tb, cmd.Start())
	s.sentinel = redis.NewSentinelClient(&redis.Options{Addr: s.addr})
	tb.Cleanup(func() {
		_ = s.sentinel.Close()
		_ = cmd.Wait()
	})
	s.awaitReplicas()
	return s
}

// URL returns the group's address as SETTLE_REDIS_URL takes it.
func (s *Sentinel) URL() string { return "redis://" + s.addr + "?master_name=" + masterName }

// Env returns the settings that point a daemon at the group.
func (s *Sentinel) Env() []string {
	return []string{"SETTLE_REDIS_MODE=sentinel", "SETTLE_REDIS_URL=" + s.URL()}
}

// Client returns a new client that follows the master, closed when the test ends.
func (s *Sentinel) Client() *redis.Client {
	rdb := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: masterName, SentinelAddrs: []string{s.addr}})
	s.tb.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// Master returns the server that Sentinel names as the master.
func (s *Sentinel) Master() *Redis { return s.master().Redis }

// Replicas returns the other two servers.
func (s *Sentinel) Replicas() []*Redis { return servers(s.replicas()) }

// Failover kills the master and waits for Sentinel to promote a replica. The old
// master then comes back as a replica, so that the group can fail over again.
func (s *Sentinel) Failover() {
	s.tb.Helper()
	old := s.master()
	old.Kill()
	Until(s.tb, "Sentinel promotes a replica", func() bool { return s.master() != old })
	master := s.master()
	host, port := master.hostPort()
	old.args = append(old.args, "--replicaof", host, port)
	old.Start()
	for _, replica := range s.replicas() {
		replica.awaitSync(master)
	}
	s.awaitReplicas()
}

func (s *Sentinel) master() node {
	s.tb.Helper()
	addr, err := s.sentinel.GetMasterAddrByName(s.tb.Context(), masterName).Result()
	require.NoError(s.tb, err)
	return s.nodes[slices.IndexFunc(s.nodes, func(n node) bool { return n.Addr == net.JoinHostPort(addr[0], addr[1]) })]
}

func (s *Sentinel) replicas() []node {
	master := s.master()
	return slices.DeleteFunc(slices.Clone(s.nodes), func(n node) bool { return n == master })
}

// awaitReplicas waits until Sentinel could promote either replica.
func (s *Sentinel) awaitReplicas() {
	s.tb.Helper()
	Until(s.tb, "Sentinel sees two healthy replicas", func() bool {
		healthy := 0
		for _, replica := range s.sentinel.Replicas(s.tb.Context(), masterName).Val() {
			if replica["flags"] == "slave" && replica["role-reported"] == "slave" && replica["master-port"] != "0" {
				healthy++
			}
		}
		return healthy == 2
	})
}
