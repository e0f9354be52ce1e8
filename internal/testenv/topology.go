package testenv

import (
	"net"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

// A node is one server of a Sentinel group or a Cluster.
type node struct {
	*Redis
	admin *redis.Client
}

func startNode(tb testing.TB, args ...string) node {
	tb.Helper()
	// A diskless sync starts five seconds late, and holds writes back for another one.
	server := StartRedis(tb, append([]string{"--repl-diskless-sync", "no"}, args...)...)
	return node{server, server.Client()}
}

// do runs a command that must succeed.
func (n node) do(args ...any) *redis.Cmd {
	n.tb.Helper()
	cmd := n.admin.Do(n.tb.Context(), args...)
	require.NoError(n.tb, cmd.Err(), "%v on %s", args, n.Addr)
	return cmd
}

func (n node) hostPort() (host, port string) {
	host, port, _ = net.SplitHostPort(n.Addr)
	return host, port
}

func (n node) replication() string { return n.admin.Info(n.tb.Context(), "replication").Val() }

func (n node) isMaster() bool { return strings.Contains(n.replication(), "role:master") }

// awaitSync waits until n is a replica that WAIT on master would count.
func (n node) awaitSync(master node) {
	n.tb.Helper()
	_, port := n.hostPort()
	Until(n.tb, n.Addr+" replicates "+master.Addr, func() bool {
		return strings.Contains(master.replication(), ",port="+port+",state=online") &&
			strings.Contains(n.replication(), "master_link_status:up")
	})
}

func servers(nodes []node) []*Redis {
	all := make([]*Redis, len(nodes))
	for i, n := range nodes {
		all[i] = n.Redis
	}
	return all
}
