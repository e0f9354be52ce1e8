package testenv

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
)

// keeper runs a server until its own standard input ends, which happens however
// the test binary exits. Then it removes the files, unless it was sent a line.
const keeper = `dir=$1 signal=$2; shift 2
"$@" >"$dir/log" 2>&1 & server=$!
read -r keep
kill -s "$signal" "$server"; wait "$server"
[ -n "$keep" ] || rm -rf "$dir"`

// A DatabaseServer is a real PostgreSQL, MariaDB or MySQL server. Its own time zone is
// not UTC, so that tests notice what depends on it.
type DatabaseServer struct {
	Addr          string
	tb            testing.TB
	dir           string
	owner         *syscall.Credential
	args          []string
	signal        string // that ends it
	adminDatabase string
	url           func(name string) string
	cmd           *exec.Cmd
	lifeline      io.WriteCloser
}

// StartPostgres starts a server for a test that stops it. Others use [Postgres].
func StartPostgres(tb testing.TB) *DatabaseServer {
	tb.Helper()
	return newPostgres(tb).startOwned()
}

// StartLogicalPostgres starts a server whose log can be read. A transaction that sets
// synchronous_commit to on there waits for a standby that never comes, until it is cancelled.
func StartLogicalPostgres(tb testing.TB) *DatabaseServer {
	tb.Helper()
	s := newPostgres(tb)
	file, err := os.OpenFile(filepath.Join(s.dir, "data", "postgresql.conf"), os.O_APPEND|os.O_WRONLY, 0)
	require.NoError(tb, err)
	_, err = file.WriteString("wal_level = logical\nmax_slot_wal_keep_size = 1GB\nsynchronous_commit = local\nsynchronous_standby_names = absent\n")
	require.NoError(tb, errors.Join(err, file.Close()))
	return s.startOwned()
}

// StartMySQL starts a server for a test that stops it. Others use [MySQL].
func StartMySQL(tb testing.TB) *DatabaseServer {
	tb.Helper()
	// InnoDB can recover from a crash only once its new files have been flushed.
	s := newMySQL(tb)
	s.signal = "TERM"
	s.startOwned().Kill()
	s.signal = "KILL"
	s.Start()
	return s
}

// StartStandby starts a physical replica of a PostgreSQL server.
func (s *DatabaseServer) StartStandby(tb testing.TB) *DatabaseServer {
	tb.Helper()
	return postgresFrom(tb, PostgresProgram(tb, "pg_basebackup"), "-d", s.url(s.adminDatabase), "-R", "-c", "fast").startOwned()
}

// BeginFailover copies a PostgreSQL server. promote kills it, and has the copy take over its address, without what has committed since.
func (s *DatabaseServer) BeginFailover() (promote func()) {
	s.tb.Helper()
	data, next := filepath.Join(s.dir, "data"), filepath.Join(s.dir, "next")
	output, err := s.command(PostgresProgram(s.tb, "pg_basebackup"), "-d", s.url(s.adminDatabase), "-R", "-c", "fast", "--no-sync", "-D", next).CombinedOutput()
	require.NoError(s.tb, err, "%s", output)
	return func() {
		s.Kill()
		require.NoError(s.tb, errors.Join(os.RemoveAll(data), os.Rename(next, data)))
		s.Start()
		admin, err := database.Open(s.url(s.adminDatabase), 1)
		require.NoError(s.tb, err)
		defer admin.Close()
		_, err = admin.ExecContext(s.tb.Context(), "select pg_promote()")
		require.NoError(s.tb, err)
	}
}

// StartMySQLPair starts a primary, and a replica that follows it by GTID.
func StartMySQLPair(tb testing.TB) (primary, replica *DatabaseServer) {
	tb.Helper()
	primary, replica = newMySQL(tb), newMySQL(tb)
	host, port, _ := net.SplitHostPort(primary.Addr)
	follow := "change master to master_host = '" + host + "', master_port = " + port + ", master_user = 'root', master_use_gtid = slave_pos"
	for i, s := range []*DatabaseServer{primary, replica} {
		s.args = append(s.args, "--log-bin=binlog", "--server-id="+strconv.Itoa(i+1))
		if os.Getenv("SETTLE_TEST_MYSQL_SERVER") != "" {
			s.args = append(s.args, "--gtid-mode=on", "--enforce-gtid-consistency")
			follow = "change replication source to source_host = '" + host + "', source_port = " + port + ", source_user = 'root', source_auto_position = 1"
		} else { // MariaDB keeps a replica's position in its system tables
			s.installMariaDB()
		}
		s.startOwned()
	}
	admin := OpenDatabase(tb, replica.url(replica.adminDatabase))
	admin.MustExec(follow)
	admin.MustExec("start replica")
	return primary, replica
}

// StartLoggingMySQL starts a server that has a binary log, and checks its users' privileges.
func StartLoggingMySQL(tb testing.TB) *DatabaseServer {
	tb.Helper()
	s := newMySQL(tb)
	if i := slices.Index(s.args, "--skip-grant-tables"); i >= 0 {
		s.args = slices.Delete(s.args, i, i+1)
		s.installMariaDB()
	}
	s.args = append(s.args, "--log-bin=binlog")
	return s.startOwned()
}

func (s *DatabaseServer) installMariaDB() {
	s.tb.Helper()
	output, err := s.command(Program(s.tb, "mariadb-install-db"), "--no-defaults", "--datadir="+s.dir, "--innodb-log-file-size=8M",
		"--skip-test-db", "--auth-root-authentication-method=normal").CombinedOutput()
	require.NoError(s.tb, err, "%s", output)
}

// Same returns this server's copy of another's database, once it has one.
func (s *DatabaseServer) Same(tb testing.TB, db *Database) *Database {
	tb.Helper()
	u, err := url.Parse(db.URL)
	require.NoError(tb, err)
	same := OpenDatabase(tb, s.url(strings.TrimPrefix(u.Path, "/")))
	Until(tb, "the replica has the database", func() bool { return same.PingContext(tb.Context()) == nil })
	return same
}

// PostgresProgram returns the path of one of PostgreSQL's programs, which Debian
// and Homebrew keep off the PATH. SETTLE_TEST_POSTGRES_SERVER chooses those beside a server.
func PostgresProgram(tb testing.TB, name string) string {
	tb.Helper()
	if server := os.Getenv("SETTLE_TEST_POSTGRES_SERVER"); server != "" {
		return Program(tb, filepath.Join(filepath.Dir(server), name))
	}
	var places []string
	for _, pattern := range []string{"/usr/lib/postgresql/*", "/opt/homebrew/opt/postgresql*", "/usr/local/opt/postgresql*"} {
		found, _ := filepath.Glob(filepath.Join(pattern, "bin", name))
		places = append(places, found...)
	}
	slices.Reverse(places) // the newest first
	return Program(tb, append([]string{name}, places...)...)
}

func newPostgres(tb testing.TB) *DatabaseServer {
	tb.Helper()
	return postgresFrom(tb, PostgresProgram(tb, "initdb"), "-U", "settle", "-A", "trust", "-E", "UTF8", "--locale=C")
}

// postgresFrom has a program make the server's files.
func postgresFrom(tb testing.TB, program string, args ...string) *DatabaseServer {
	tb.Helper()
	postgres, s := PostgresProgram(tb, "postgres"), newDatabaseServer(tb)
	data := filepath.Join(s.dir, "data")
	output, err := s.command(program, append(args, "-D", data, "--no-sync")...).CombinedOutput()
	require.NoError(tb, err, "%s", output)

	host, port, _ := net.SplitHostPort(s.Addr)
	s.args = []string{
		postgres, "-D", data, "-h", host, "-p", port, "-k", "",
		"-c", "fsync=off", "-c", "full_page_writes=off", "-c", "max_connections=300", "-c", "timezone=<+0530>-5:30",
	}
	s.signal, s.adminDatabase = "QUIT", "postgres"
	s.url = func(name string) string { return "postgres://settle@" + s.Addr + "/" + name + "?sslmode=disable" }
	return s
}

func newMySQL(tb testing.TB) *DatabaseServer {
	tb.Helper()
	mysqld := os.Getenv("SETTLE_TEST_MYSQL_SERVER")
	program := Program(tb, cmp.Or(mysqld, "mariadbd"), cmp.Or(mysqld, "/usr/sbin/mariadbd"))
	s := newDatabaseServer(tb)
	host, port, _ := net.SplitHostPort(s.Addr)
	s.args = []string{
		program, "--no-defaults", "--datadir=" + s.dir, "--tmpdir=" + s.dir, "--socket=socket",
		"--bind-address=" + host, "--port=" + port, "--character-set-server=utf8mb4", "--default-time-zone=+05:30",
		"--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=2", "--innodb-use-native-aio=0",
	}
	if mysqld == "" {
		// Without grant tables MariaDB starts on an empty directory, which saves seconds.
		s.args = append(s.args, "--skip-grant-tables")
	} else {
		s.args = append(s.args, "--mysqlx=off")
		output, err := s.command(program, slices.Concat(s.args[1:], []string{"--initialize-insecure"})...).CombinedOutput()
		require.NoError(tb, err, "%s", output)
	}
	s.signal = "KILL"
	s.url = func(name string) string { return "mysql://root@" + s.Addr + "/" + name }
	return s
}

func newDatabaseServer(tb testing.TB) *DatabaseServer {
	tb.Helper()
	s := &DatabaseServer{Addr: FreeAddr(tb), tb: tb}
	var err error
	s.dir, err = os.MkdirTemp("", "settle-db-") //nolint:usetesting // may outlive tb, and belong to another user
	require.NoError(tb, err)
	if os.Geteuid() == 0 { // no server runs as root
		nobody, err := user.Lookup("nobody")
		require.NoError(tb, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		require.NoError(tb, os.Chown(s.dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return s
}

func (s *DatabaseServer) command(name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(context.Background(), name, args...)
	cmd.Dir, cmd.Env = s.dir, append(os.Environ(), "LC_ALL=C")
	// In a group of its own, the keeper outlives a Ctrl-C and cleans up.
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: s.owner, Setpgid: true}
	return cmd
}

func (s *DatabaseServer) startOwned() *DatabaseServer {
	s.tb.Helper()
	s.tb.Cleanup(func() {
		s.Kill()
		_ = os.RemoveAll(s.dir)
	})
	s.Start()
	return s
}

// Start starts the server again after Kill, on the same address and files.
func (s *DatabaseServer) Start() {
	s.tb.Helper()
	s.cmd = s.command("/bin/sh", append([]string{"-c", keeper, "keeper", s.dir, s.signal}, s.args...)...)
	var err error
	s.lifeline, err = s.cmd.StdinPipe()
	require.NoError(s.tb, err)
	require.NoError(s.tb, s.cmd.Start())

	db, err := database.Open(s.url(s.adminDatabase), 1)
	require.NoError(s.tb, err)
	defer db.Close()
	defer func() {
		if err != nil {
			log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
			s.tb.Logf("%v\n%s", err, log)
		}
	}()
	Until(s.tb, "the database accepts connections", func() bool {
		err = db.PingContext(s.tb.Context())
		return err == nil
	})
}

// Restart shuts a PostgreSQL server down cleanly, and starts it again.
func (s *DatabaseServer) Restart() {
	s.tb.Helper()
	output, err := s.command(PostgresProgram(s.tb, "pg_ctl"), "stop", "-D", filepath.Join(s.dir, "data")).CombinedOutput()
	require.NoError(s.tb, err, "%s", output)
	s.Kill()
	s.Start()
}

// Kill ends the server at once, as a crash would.
func (s *DatabaseServer) Kill() {
	if s.lifeline != nil {
		_, _ = io.WriteString(s.lifeline, "keep\n")
		_ = s.cmd.Wait()
		s.lifeline = nil
	}
}
