package fault

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

const (
	workers = 3
	slots   = 16 // of each worker
	// The survivor is never killed, so that a leak in it would show.
	survivor = 0

	lease    = time.Second
	debounce = 150 * time.Millisecond
	maxWait  = 400 * time.Millisecond
	timeout  = 2 * time.Second
	ttl      = 6 * time.Second
	maxLag   = 5 * time.Second // the default
	// Some aggregates have this, so that a fault can outlast it.
	shortMaxLag = 2 * time.Second
	slack       = 1500 * time.Millisecond
)

// The aggregates.
const (
	board  = "board"  // short-lived keys, so that no later event covers up a lost one
	storm  = "storm"  // a few keys that change faster than the debounce
	steady = "steady" // every other change leaves the result as it was
	slow   = "slow"   // a rebuild outlasts the lease
	noisy  = "noisy"  // the bad neighbour
)

var aggregates = []string{board, storm, steady, slow, noisy}

func settleYAML(sourceURL string) string {
	var yaml strings.Builder
	yaml.WriteString("aggregates:\n")
	for _, name := range aggregates {
		limit := timeout
		if name == slow {
			limit += 2 * lease
		}
		yaml.WriteString(aggregateYAML(name, sourceURL, limit, ttl))
	}
	return yaml.String()
}

// aggregateYAML returns one entry of "aggregates", with any further fields.
func aggregateYAML(name, sourceURL string, timeout, ttl time.Duration, fields ...string) string {
	var yaml strings.Builder
	fmt.Fprintf(&yaml, `  %[1]s:
    debounce: %[2]v
    max_wait: %[3]v
    timeout: %[4]v
    ttl: %[5]v
    http:
      url: %[6]s/%[1]s/{key}
      headers: {Worker: "${WORKER}"}
`, name, debounce, maxWait, timeout, ttl, sourceURL)
	for _, field := range fields {
		fmt.Fprintf(&yaml, "    %s\n", field)
	}
	return yaml.String()
}

func redisKey(aggregate, name string) string { return "settle:{" + aggregate + "}:" + name }

// A deployment is one way to run Redis.
type deployment struct {
	rdb    redis.UniversalClient // the test's own, past every link
	env    func(worker int) (url string, env []string)
	faults []fault // those that only this deployment can suffer

	server *testenv.Redis // these two only if it is standalone
	links  [workers]*link
}

func standalone(t *testing.T) *deployment {
	// A killed Redis loses nothing that it has handed to the kernel, and with
	// no fsync to wait for it hands over each write before it replies.
	server := testenv.StartRedis(t, "--appendonly", "yes", "--appendfsync", "no", "--auto-aof-rewrite-min-size", "8mb")
	d := &deployment{rdb: server.Client(), server: server, faults: standaloneFaults}
	for i := range d.links {
		d.links[i] = newLink(t, server.Addr)
	}
	d.env = func(worker int) (string, []string) { return "redis://" + d.links[worker].Listen, nil }
	return d
}

func sentinel(t *testing.T) *deployment {
	group := testenv.StartSentinel(t)
	return &deployment{
		rdb:    group.Client(),
		env:    func(int) (string, []string) { return group.URL(), group.Env() },
		faults: []fault{failover("Sentinel failover", group.Failover)},
	}
}

func cluster(t *testing.T) *deployment {
	c := testenv.StartCluster(t, 1)
	return &deployment{
		rdb:    c.Client(),
		env:    func(int) (string, []string) { return c.URL(), c.Env() },
		faults: []fault{failover("Cluster failover", func() { c.Failover(redisKey(board, "events")) })},
	}
}

// A fleet is the workers, their Redis and their source, and the clients that observe them.
type fleet struct {
	*deployment
	*source
	t       *testing.T
	daemons [workers]*testenv.Daemon
	client  *client.Client
	http    *http.Client

	sourceURL string
	edges     *edges // nil if the load has none

}

// A variation changes a fleet before its workers start.
type variation func(*fleet)

func startFleet(t *testing.T, d *deployment, variations ...variation) *fleet {
	f := &fleet{
		deployment: d,
		source:     newSource(newRecorder()),
		t:          t,
		client:     client.New(d.rdb),
		http:       &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 32}},
	}
	app := httptest.NewServer(f.source)
	t.Cleanup(app.Close)
	f.sourceURL = app.URL
	t.Cleanup(f.http.CloseIdleConnections)
	for i := range f.daemons {
		url, env := d.env(i)
		f.daemons[i] = testenv.NewDaemon(t, url, settleYAML(app.URL), append(env,
			fmt.Sprint("WORKER=", i), fmt.Sprint("SETTLE_LEASE=", lease), fmt.Sprint("SETTLE_CONCURRENCY=", slots),
			fmt.Sprint("SETTLE_SHUTDOWN_GRACE=", lease/2))...)
	}
	for _, vary := range variations {
		vary(f)
	}
	for _, daemon := range f.daemons {
		daemon.Start()
		daemon.AwaitReady()
	}

	ctx := t.Context()
	var observers sync.WaitGroup
	t.Cleanup(observers.Wait)
	for _, aggregate := range aggregates {
		observers.Go(func() { f.tail(ctx, aggregate) })
	}
	observers.Go(func() { f.watchForStalls(ctx, func() { d.rdb.Ping(ctx) }) })
	if f.edges != nil {
		observers.Go(func() { f.watchForStalls(ctx, func() { _ = f.edges.db.PingContext(ctx) }) })
	}
	for i := range workers {
		observers.Go(func() { f.watchForStalls(ctx, func() { f.request(ctx, i, http.MethodGet, "/healthz", nil) }) })
	}
	return f
}

// cli returns "settle args..." for the fleet's Redis.
func (f *fleet) cli(args ...string) *exec.Cmd {
	url, env := f.env(survivor)
	cmd := testenv.Command(f.t, url, args...)
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// eachMaster calls do for each server that takes writes, perhaps concurrently.
func (d *deployment) eachMaster(ctx context.Context, do func(context.Context, *redis.Client) error) error {
	if c, ok := d.rdb.(*redis.ClusterClient); ok {
		return c.ForEachMaster(ctx, do)
	}
	return do(ctx, d.rdb.(*redis.Client))
}
