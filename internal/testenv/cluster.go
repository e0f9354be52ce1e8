package testenv

import (
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"
)

const (
	clusterMasters = 3
	clusterSlots   = 16384
)

// A Cluster is a real Redis Cluster of three masters.
type Cluster struct {
	tb    testing.TB
	nodes []node
}

// StartCluster starts three masters, each with that many replicas. args go to
// every server.
func StartCluster(tb testing.TB, replicas int, args ...string) *Cluster {
	tb.Helper()
	c := &Cluster{tb: tb}
	for i := range clusterMasters * (1 + replicas) {
		_, bus, _ := net.SplitHostPort(FreeAddr(tb))
		n := startNode(tb, append([]string{
			"--cluster-enabled", "yes", "--cluster-port", bus, "--cluster-node-timeout", "2000",
			"--cluster-replica-validity-factor", "0", "--cluster-allow-replica-migration", "no",
		}, args...)...)
		n.do("cluster", "set-config-epoch", i+1)
		if i < clusterMasters {
			n.do("cluster", "addslotsrange", i*clusterSlots/clusterMasters, (i+1)*clusterSlots/clusterMasters-1)
		}
		host, port := n.hostPort()
		for _, known := range c.nodes {
			known.do("cluster", "meet", host, port, bus)
		}
		c.nodes = append(c.nodes, n)
	}
	for i, n := range c.nodes[clusterMasters:] {
		master := c.nodes[i%clusterMasters].id()
		Until(tb, "a replica has met its master", func() bool { return n.admin.ClusterReplicate(tb.Context(), master).Err() == nil })
	}
	for i, n := range c.nodes[clusterMasters:] {
		n.awaitSync(c.nodes[i%clusterMasters])
	}
	c.awaitAgreement()
	return c
}

// URL returns the cluster's address as SETTLE_REDIS_URL takes it.
func (c *Cluster) URL() string {
	return "redis://" + c.nodes[0].Addr + "?addr=" + c.nodes[1].Addr + "&addr=" + c.nodes[2].Addr
}

// Env returns the settings that point a daemon at the cluster.
func (c *Cluster) Env() []string {
	return []string{"SETTLE_REDIS_MODE=cluster", "SETTLE_REDIS_URL=" + c.URL()}
}

// Client returns a new client with default options, closed when the test ends.
func (c *Cluster) Client() *redis.ClusterClient {
	options, err := redis.ParseClusterURL(c.URL())
	require.NoError(c.tb, err)
	rdb := redis.NewClusterClient(options)
	c.tb.Cleanup(func() { _ = rdb.Close() })
	return rdb
}

// Servers returns the masters and the replicas.
func (c *Cluster) Servers() []*Redis { return servers(c.nodes) }

// Masters returns the servers that are masters now.
func (c *Cluster) Masters() []*Redis { return servers(c.masters()) }

// Master returns the server that owns key, such as "settle:{board}:events".
func (c *Cluster) Master(key string) *Redis { return c.owner(key).Redis }

// Replicas returns the replicas of the server that owns key.
func (c *Cluster) Replicas(key string) []*Redis { return servers(c.replicas(c.owner(key))) }

// MigrateSlot moves key's slot to another master in the steps that
// "redis-cli --cluster reshard" takes: ten keys at a time, while clients go on.
func (c *Cluster) MigrateSlot(key string) {
	c.tb.Helper()
	from, masters := c.owner(key), c.masters()
	slot := from.do("cluster", "keyslot", key).Val()
	to := masters[(slices.Index(masters, from)+1)%len(masters)]
	host, port := to.hostPort()

	to.do("cluster", "setslot", slot, "importing", from.id())
	from.do("cluster", "setslot", slot, "migrating", to.id())
	for range time.Tick(20 * time.Millisecond) { // so that even a small slot stays split for a while
		keys, _ := from.do("cluster", "getkeysinslot", slot, 10).Slice()
		if len(keys) == 0 {
			break
		}
		from.do(append([]any{"migrate", host, port, "", 0, Patience.Milliseconds(), "keys"}, keys...)...)
	}
	to.do("cluster", "setslot", slot, "node", to.id())
	for _, n := range masters {
		n.do("cluster", "setslot", slot, "node", to.id())
	}
	c.awaitAgreement()
}

// Failover kills the master that owns key and waits for a replica to take over.
// The old master then comes back as a replica.
func (c *Cluster) Failover(key string) {
	c.tb.Helper()
	old := c.owner(key)
	replicas := c.replicas(old)
	require.NotEmpty(c.tb, replicas, "a failover needs a cluster with replicas")
	old.Kill()
	var promoted int
	Until(c.tb, "a replica takes over", func() bool {
		promoted = slices.IndexFunc(replicas, node.isMaster)
		return promoted >= 0
	})
	old.Start()
	old.awaitSync(replicas[promoted])
	c.awaitAgreement()
}

func (n node) id() string { return n.do("cluster", "myid").Val().(string) }

func (c *Cluster) masters() []node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n node) bool { return !n.isMaster() })
}

func (c *Cluster) replicas(master node) []node {
	_, port := master.hostPort()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n node) bool {
		return !strings.Contains(n.replication(), "master_port:"+port+"\r")
	})
}

func (c *Cluster) owner(key string) node {
	c.tb.Helper()
	// Every other server answers MOVED.
	i := slices.IndexFunc(c.nodes, func(n node) bool { return n.admin.Exists(c.tb.Context(), key).Err() == nil })
	require.GreaterOrEqual(c.tb, i, 0, "no server owns %s", key)
	return c.nodes[i]
}

// awaitAgreement waits until every node is up and has the same view of the rest.
func (c *Cluster) awaitAgreement() {
	c.tb.Helper()
	Until(c.tb, "the cluster agrees", func() bool {
		views := map[string]bool{}
		for _, n := range c.nodes {
			if !strings.Contains(n.admin.ClusterInfo(c.tb.Context()).Val(), "cluster_state:ok") {
				return false
			}
			var view []string
			for line := range strings.Lines(n.admin.ClusterNodes(c.tb.Context()).Val()) {
				// ID, address, flags, master, ping, pong, epoch, link, slots...
				f := strings.Fields(line)
				view = append(view, strings.Join(append([]string{f[0], strings.TrimPrefix(f[2], "myself,"), f[3]}, f[8:]...), " "))
			}
			slices.Sort(view)
			views[strings.Join(view, "\n")] = true
		}
		return len(views) == 1
	})
}
