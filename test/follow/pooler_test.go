package follow_test

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// behindPgBouncer returns the URL of db through a pool in transaction mode.
func behindPgBouncer(t *testing.T, db *testenv.Database) string {
	direct, err := url.Parse(db.URL)
	require.NoError(t, err)
	addr := testenv.FreeAddr(t)
	_, port, _ := net.SplitHostPort(addr)
	settings := filepath.Join(t.TempDir(), "pgbouncer.ini")
	require.NoError(t, os.WriteFile(settings, fmt.Appendf(nil, `[databases]
* = host=127.0.0.1 port=%s user=settle
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
`, direct.Port(), port), 0o600))
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "pgbouncer", "/usr/sbin/pgbouncer"), settings)
	if os.Geteuid() == 0 { // as whom it will not run
		cmd.Args = append(cmd.Args, "--user=nobody")
	}
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Until(t, "PgBouncer listens", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return strings.Replace(db.URL, direct.Host, addr, 1)
}

func TestAllWorksBehindPgBouncerAndThroughAMigration(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	s := newSite(t, db, tracker, `
databases: {main: '`+behindPgBouncer(t, db)+`'}
aggregates:
  a: {debounce: 0s, sql: {database: main, follow: true, args: ['{key}'], query: "select c.* from comments c join issues i on i.id = c.issue where project = $1"}}`).install()
	for _, issue := range []int{5, 6} { // the second daemon meets sessions that the first has used
		_, stderr, err := s.settle("check")
		require.NoError(t, err, stderr)
		daemon := s.start()
		key := map[int]string{5: "1", 6: "3"}[issue]
		require.Equal(t, "[]", s.settled("a", key))
		db.MustExec("insert into comments values ($1)", issue)
		require.JSONEq(t, fmt.Sprintf(`[{"issue": %d}]`, issue), s.settled("a", key))
		daemon.Stop()
	}

	daemon := s.start()
	db.MustExec("update comments set issue = 5")
	s.wait()
	db.MustExec("alter table comments alter issue type bigint, add body text default 'hi'; delete from comments where ctid = '(0,1)'")
	s.install() // the query reads the new column too
	require.JSONEq(t, `[{"issue": 5, "body": "hi"}]`, s.settled("a", "1"))
	require.NotContains(t, daemon.Log(), "rebuild failed")
}

func TestAFloatKeepsItsDigitsWithAndWithoutPgBouncer(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("do $$ begin execute format('alter database %I set extra_float_digits = 0', current_database()); end $$")
	pooled := behindPgBouncer(t, db)
	s := newSite(t, db, "select 1", `
databases: {direct: '$DB', pooled: '`+pooled+`'}
aggregates:
  direct: {sql: {database: direct, result: value, query: "select 1234567890123456::float8"}}
  pooled: {sql: {database: pooled, result: value, query: "select 1234567890123456::float8"}}`)
	s.start()
	require.Equal(t, "1234567890123456", s.read("direct", ""))
	require.Equal(t, "1234567890123456", s.read("pooled", ""))

	app := testenv.OpenDatabase(t, pooled)
	for range 6 { // each of the pool's sessions in turn
		require.Zero(t, app.Int("select current_setting('extra_float_digits')::int"))
	}
}
