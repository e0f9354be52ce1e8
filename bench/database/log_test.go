package database

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func (s *site) fromLog() *site {
	s.yaml = strings.Replace(s.yaml, "'"+s.db.URL+"'", "{changes: log, url: '"+s.db.URL+"'}", 1)
	return s
}

func (s *site) bareReader(args ...string) *exec.Cmd {
	return exec.CommandContext(s.Context(), testenv.PostgresProgram(s, "pg_recvlogical"), append(args, "-d", s.db.URL, "-S", "bare", "--start", "-f", os.DevNull,
		"-F", "0", "-o", "proto_version=1", "-o", "publication_names=settle_public")...)
}

// BenchmarkPgbenchFromLog gives each contender a new slot, since one that rests would have to read the others' log first.
func BenchmarkPgbenchFromLog(b *testing.B) {
	server := testenv.StartLogicalPostgres(b)
	prepare := func(yaml string) *site { return newSiteOn(b, server.NewDatabase(b), "select", yaml).preparePgbench() }
	dropSlots := func(s *site) {
		testenv.Until(b, "no slot is in use", func() bool { return s.db.Int("select count(*) from pg_replication_slots where active") == 0 })
		s.db.MustExec("select pg_drop_replication_slot(slot_name) from pg_replication_slots")
	}
	plain, bare, relayed := prepare(""), prepare(followed(balance)).fromLog().install(), prepare(followed(balance)).fromLog().install()
	compare(b, "tx/s",
		contender{"a bare pg_recvlogical", func() float64 {
			defer dropSlots(bare)
			bare.db.MustExec("select pg_create_logical_replication_slot('bare', 'pgoutput')")
			reader := bare.bareReader()
			require.NoError(b, reader.Start())
			defer func() { _, _ = reader.Process.Kill(), reader.Wait() }()
			return bare.pgbenchRate()
		}},
		contender{"the log, with a daemon", func() float64 {
			defer dropSlots(relayed)
			defer relayed.start().Stop()
			require.NoError(b, relayed.client.Wait(b.Context()))
			return relayed.pgbenchRate()
		}},
		contender{"no reader", plain.pgbenchRate})

	compare(b, "µs of the backend a transaction", contender{"nothing installed", plain.backendTime}, contender{"published", relayed.backendTime})
}

// backendTime sends pgbench's statements on one connection. It needs Linux.
func (s *site) backendTime() float64 {
	return s.backendTimeOf(func(i int) string {
		return fmt.Sprintf("update pgbench_accounts set abalance = abalance + 1 where aid = %d", 1+i*79)
	})
}

func (s *site) backendTimeOf(statement func(i int) string) float64 {
	const transactions = 5000
	const nanoseconds = "select split_part(pg_read_file('/proc/self/schedstat'), ' ', 1)::bigint"
	s.db.SetMaxOpenConns(1)
	before := s.db.Int(nanoseconds)
	for i := range transactions {
		s.db.MustExec(statement(i))
	}
	return float64(s.db.Int(nanoseconds)-before) / 1000 / transactions
}

// BenchmarkHugeTransaction needs Linux.
func BenchmarkHugeTransaction(b *testing.B) {
	s := newSiteOn(b, testenv.StartLogicalPostgres(b).NewDatabase(b), "create table big (id int, shop int); create table small (shop int)", `
aggregates:
  a: {sql: {database: main, follow: true, result: value, args: ['{key}'], query: "select count(*) from big where id = $1"}}
  b: {sql: {database: main, follow: true, result: value, args: ['{key}'], query: "select count(*) from big where shop = $1"}}
  c: {debounce: 0s, sql: {database: main, follow: true, result: value, args: ['{key}'], query: "select count(*) from small where shop = $1"}}`)
	daemon := s.fromLog().install().start()
	_, err := s.client.Get(b.Context(), "c", "1", client.Settled())
	require.NoError(b, err)
	s.db.MustExec("select pg_create_logical_replication_slot('bare', 'pgoutput')")
	s.db.MustExec("insert into big select i, i % 10 from generate_series(1, 1000000) i")
	s.db.MustExec("insert into small values (1)")
	began := time.Now()
	got, err := client.GetJSON[int](b.Context(), s.client, "c", "1", client.Settled())
	require.NoError(b, err)
	require.Equal(b, 1, got)
	took := time.Since(began)

	var end string
	require.NoError(b, s.db.QueryRowContext(b.Context(), "select pg_current_wal_flush_lsn()::text").Scan(&end))
	began = time.Now()
	require.NoError(b, s.bareReader("--endpos", end).Run())
	bare := time.Since(began)

	status, err := os.ReadFile("/proc/" + strconv.Itoa(daemon.Process().Pid) + "/status")
	require.NoError(b, err)
	b.ReportMetric(0, "ns/op")
	b.Logf("a change behind a million rows took %.1f s, and a bare pg_recvlogical %.1f s; the daemon's peak: %s",
		took.Seconds(), bare.Seconds(), regexp.MustCompile(`VmHWM:\s*(.*)`).FindSubmatch(status)[1])
}
