package database

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func followed(query string) string {
	return fmt.Sprintf("aggregates: {a: {lazy: true, sql: {database: main, follow: true, result: value, args: ['{key}'], query: %q}}}", query)
}

func byHand(table, key, column string) string {
	return fmt.Sprintf("outbox: [{database: main, triggers: [{table: %s, columns: [%s], invalidate: [{aggregate: a, key: '{%s}'}]}]}]", table, column, key)
}

const balance = "select abalance from pgbench_accounts where aid = $1"

func (s *site) pgbench(args ...string) string {
	output, err := exec.CommandContext(s.Context(), testenv.PostgresProgram(s, "pgbench"), append(args, s.db.URL)...).CombinedOutput()
	require.NoError(s, err, "%s", output)
	return string(output)
}

func (s *site) preparePgbench() *site {
	s.pgbench("--initialize", "--scale=4")
	return s
}

func (s *site) pgbenchRate() float64 {
	tps, err := strconv.ParseFloat(regexp.MustCompile(`tps = ([\d.]+)`).FindStringSubmatch(s.pgbench("--client=4", "--jobs=2", "--time=4"))[1], 64)
	require.NoError(s, err)
	return tps
}

func BenchmarkPgbench(b *testing.B) {
	prepare := func(yaml string) *site { return newSite(b, "select", yaml).preparePgbench() }
	relayed, released := prepare(followed(balance)).install(), prepare(followed(balance))
	released.binary = testenv.ReleasedBinary(b)
	compare(b, "tx/s",
		contender{"no triggers", prepare("").pgbenchRate},
		contender{"listed", prepare(byHand("pgbench_accounts", "aid", "abalance")).install().pgbenchRate},
		contender{"followed", prepare(followed(balance)).install().pgbenchRate},
		contender{"followed by the release", released.install().pgbenchRate},
		contender{"followed, with a daemon", func() float64 {
			defer relayed.start().Stop()
			return relayed.pgbenchRate()
		}})
}

// BenchmarkBulkUpdate reads the backend's own CPU time, and so needs Linux.
func BenchmarkBulkUpdate(b *testing.B) {
	const orders = "create table orders (id int primary key, seller int, cents bigint); insert into orders select i, i % 10, 1 from generate_series(1, 200000) i"
	cpu := func(s *site) func() float64 {
		s.db.SetMaxOpenConns(1)
		return func() float64 {
			const ticks = "select split_part(s, ' ', 14)::int + split_part(s, ' ', 15)::int from pg_read_file('/proc/self/stat') s"
			s.db.MustExec("vacuum full orders")
			before := s.db.Int(ticks)
			s.db.MustExec("update orders set cents = cents + 1")
			return float64(s.db.Int(ticks)-before) / 100
		}
	}
	compare(b, "s",
		contender{"no triggers", cpu(newSite(b, orders, ""))},
		contender{"listed", cpu(newSite(b, orders, byHand("orders", "seller", "cents")).install())},
		contender{"followed", cpu(newSite(b, orders, followed("select sum(cents) from orders where seller = $1")).install())})
}

const tracker = `create table issues as select i as id, i as project from generate_series(1, 300) i; alter table issues add primary key (id);
	create table comments (issue int); create index on comments (issue)`

// BenchmarkCommitToValue goes through a lookup, beside a listed trigger that names the key.
func BenchmarkCommitToValue(b *testing.B) {
	const query, debounce = "select count(*) from comments c join issues i on i.id = c.issue where project = $1", 300 * time.Millisecond
	yaml := strings.Replace(followed(query), "lazy: true, ", "", 1)
	for _, name := range []string{"followed", "listed", "log"} {
		s := newSite(b, tracker, yaml)
		switch name {
		case "log":
			s = newSiteOn(b, testenv.StartLogicalPostgres(b).NewDatabase(b), tracker, yaml).fromLog()
		case "listed":
			s.yaml = strings.Replace(s.yaml, "follow: true, ", "", 1) + "\n" + byHand("comments", "issue", "issue")
		}
		daemon := testenv.NewDaemon(b, s.install().redis.URL(), s.yaml)
		daemon.Start()
		daemon.AwaitReady()
		time.Sleep(time.Second) // the installation's own invalidation passes

		committed := make([]time.Time, 300)
		for i := range committed {
			s.db.MustExec("insert into comments values ($1)", i+1)
			committed[i] = time.Now()
			time.Sleep(23 * time.Millisecond)
		}
		time.Sleep(2 * time.Second)
		var late []float64
		for i, at := range committed {
			value, err := s.client.Get(b.Context(), "a", strconv.Itoa(i+1), client.NoWait())
			require.NoError(b, err)
			late = append(late, milliseconds(value.BuiltAt.Sub(at)-debounce))
		}
		b.Logf("%-9s past the debounce: median %.1f ms, p99 %.1f ms", name, quantile(late, 0.5), quantile(late, 0.99))
		daemon.Stop()
	}
}

func BenchmarkSettledRead(b *testing.B) {
	const debounces = 100 * time.Millisecond
	s := newSite(b, tracker, `
aggregates:
  a: {debounce: 50ms, on_change: [{aggregate: b, key: '{key}'}], sql: &sql {database: main, result: value, args: ['{key}'], query: "select count(*) from comments where issue = $1"}}
  b: {debounce: 50ms, sql: *sql}
`+byHand("comments", "issue", "issue")).install()
	s.start()
	s.start()
	read := func(want int) time.Duration {
		began := time.Now()
		got, err := client.GetJSON[int](b.Context(), s.client, "b", "1", client.Settled())
		require.NoError(b, err)
		require.Equal(b, want, got)
		return time.Since(began)
	}
	var afterWrite, idle []float64
	for i := range 50 {
		s.db.MustExec("insert into comments values (1)")
		afterWrite, idle = append(afterWrite, milliseconds(read(i+1)-debounces)), append(idle, milliseconds(read(i+1)))
	}
	b.Logf("median: %.1f ms past the debounces after a write; %.1f ms with nothing to wait for", quantile(afterWrite, 0.5), quantile(idle, 0.5))

	asked := s.redis.Client().Subscribe(b.Context(), "settle:{@fleet}:barrier:asked")
	defer asked.Close()
	barriers := asked.Channel(redis.WithChannelSize(1000))
	time.Sleep(100 * time.Millisecond)
	var crowd sync.WaitGroup
	for range 1000 {
		crowd.Go(func() { read(50) })
	}
	crowd.Wait()
	b.Logf("1,000 reads at once asked for %d barriers, each one query of each relay", len(barriers))
}
