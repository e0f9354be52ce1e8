package database

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	sqldb "github.com/settle/settle/internal/database"
)

// BenchmarkIdleProof measures what it costs to keep values proved while nothing changes.
func BenchmarkIdleProof(b *testing.B) {
	var tables, aggregates, partitions strings.Builder
	const query = "  t%d: {sql: {database: main, follow: true, args: ['{key}'], query: 'select sum(cents) from t%[1]d where shop = $1'}}\n"
	for i := range 200 {
		fmt.Fprintf(&tables, "create table t%d (shop int primary key, cents int);", i)
		fmt.Fprintf(&aggregates, query, i)
	}
	for i := range 1000 {
		fmt.Fprintf(&partitions, "create table p%d partition of t0 for values in (%[1]d);", i)
	}
	b.Run("200 aggregates", func(b *testing.B) { idle(newSite(b, tables.String(), "aggregates:\n"+aggregates.String())) })
	b.Run("1,000 partitions", func(b *testing.B) {
		schema := "create table t0 (shop int primary key, cents int) partition by list (shop);" + partitions.String()
		idle(newSite(b, schema, "aggregates:\n"+fmt.Sprintf(query, 0)))
	})
}

func idle(s *site) {
	const warmUp, span = 12 * time.Second, 20 * time.Second
	s.install().ReportMetric(0, "ns/op")
	s.db.MustExec("vacuum analyze")
	running := 0
	for _, replicas := range []int{1, 5} {
		for ; running < replicas; running++ {
			s.start()
		}
		require.NoError(s, s.client.Wait(s.Context()))
		time.Sleep(warmUp)
		_, err := s.client.Get(s.Context(), "t0", "1")
		require.NoError(s, err)

		redisTime := func() float64 { return s.redisFigure("CPU", "used_cpu_sys") + s.redisFigure("CPU", "used_cpu_user") }
		redis, postgres := redisTime(), s.postgresTime()
		time.Sleep(span)
		redis, postgres = redisTime()-redis, s.postgresTime()-postgres
		value, err := s.client.Get(s.Context(), "t0", "1", client.NoWait())
		require.NoError(s, err)
		require.Nil(s, value.Unproved)
		s.Logf("%d replicas: Redis %.1f%% of a core, PostgreSQL %.1f%%", replicas, 100*redis/span.Seconds(), 100*postgres/span.Seconds())
	}
}

// postgresTime returns the processor's seconds that the server has used, in processes that are alive or have ended. It needs Linux.
func (s *site) postgresTime() (seconds float64) {
	const parent, firstTime, ticks = 1, 11, 100 // after the name in /proc/PID/stat come its own two times, and its ended children's
	stat := func(path string) []string {
		text, _ := os.ReadFile(path)
		return strings.Fields(string(text[strings.LastIndexByte(string(text), ')')+1:]))
	}
	own, err := sqldb.Column[string](s.Context(), s.db, "select pg_backend_pid()::text")
	require.NoError(s, err)
	server := stat("/proc/" + own[0] + "/stat")[parent]
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range paths {
		if fields := stat(path); len(fields) > firstTime+4 && (fields[parent] == server || path == "/proc/"+server+"/stat") {
			for _, field := range fields[firstTime : firstTime+4] {
				used, _ := strconv.ParseFloat(field, 64)
				seconds += used / ticks
			}
		}
	}
	return seconds
}
