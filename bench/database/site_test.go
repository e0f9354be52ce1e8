package database

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

// rounds of each comparison are interleaved, and their median is reported.
const rounds = 5

func TestMain(m *testing.M) {
	if err := os.Chdir("../.."); err != nil { // where the daemon is built from
		panic(err)
	}
	m.Run()
}

// A site is a database, a Redis and a settle.yaml, in which $DB is the database.
type site struct {
	*testing.B
	db     *testenv.Database
	redis  *testenv.Redis
	client *client.Client
	yaml   string
	binary string
}

func newSite(b *testing.B, schema, yaml string) *site {
	return newSiteOn(b, testenv.Postgres(b), schema, yaml)
}

func newSiteOn(b *testing.B, db *testenv.Database, schema, yaml string) *site {
	s := &site{B: b, db: db, redis: testenv.StartRedis(b), binary: testenv.Binary(b)}
	s.db.MustExec(schema)
	s.client, s.yaml = client.New(s.redis.Client()), "databases: {main: '"+s.db.URL+"'}\n"+yaml
	return s
}

func (s *site) settle(args ...string) string {
	cmd := testenv.CommandOf(s, s.binary, s.redis.URL(), args...)
	require.NoError(s, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(s.yaml), 0o600))
	output, err := cmd.Output()
	require.NoError(s, err)
	return string(output)
}

func (s *site) install() *site {
	s.db.MustExec(s.settle("outbox", "sql"))
	return s
}

func (s *site) start() *testenv.Daemon {
	daemon := testenv.NewDaemon(s, s.redis.URL(), s.yaml)
	daemon.Binary = s.binary
	daemon.Start()
	daemon.AwaitReady()
	return daemon
}

func quantile(values []float64, q float64) float64 {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1)+0.5)]
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// A contender takes one measurement.
type contender struct {
	name    string
	measure func() float64
}

// compare reports each one's median, and its ratio to the first's.
func compare(b *testing.B, unit string, contenders ...contender) {
	measured := make([][]float64, len(contenders))
	for range rounds {
		for i, c := range contenders {
			measured[i] = append(measured[i], c.measure())
		}
	}
	b.ReportMetric(0, "ns/op")
	for i, c := range contenders {
		median := quantile(measured[i], 0.5)
		b.Logf("%-28s %10.2f %s  %5.2f x  %.2f", c.name, median, unit, median/quantile(measured[0], 0.5), measured[i])
	}
}

func (s *site) redisFigure(section, name string) float64 {
	figure, err := strconv.ParseFloat(s.redis.Client().InfoMap(s.Context(), section).Item(section, name), 64)
	require.NoError(s, err)
	return figure
}
