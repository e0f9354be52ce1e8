package testenv

import (
	"crypto/rand"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
	_ "github.com/settle/settle/internal/database/drivers" // for database.Open
)

// A Database is a new, empty database that one test owns.
type Database struct {
	*database.DB
	URL string // as settle.yaml takes it
	tb  testing.TB
}

// Postgres returns a database on a server that the whole test binary shares.
func Postgres(tb testing.TB) *Database {
	tb.Helper()
	return sharedServer(tb, database.Postgres).NewDatabase(tb)
}

// MySQL returns a database on a server that the whole test binary shares: MariaDB,
// or the MySQL that SETTLE_TEST_MYSQL_SERVER names.
func MySQL(tb testing.TB) *Database {
	tb.Helper()
	return sharedServer(tb, database.MySQL).NewDatabase(tb)
}

// SQLite returns a database in a temporary file.
func SQLite(tb testing.TB) *Database {
	tb.Helper()
	return OpenDatabase(tb, "sqlite:"+filepath.Join(tb.TempDir(), "test.db")+"?mode=rwc&_journal_mode=WAL&_synchronous=OFF")
}

// OnEachDatabase runs test on [Postgres], [MySQL] and [SQLite].
func OnEachDatabase(t *testing.T, test func(t *testing.T, db *Database)) {
	t.Helper()
	t.Run("postgres", func(t *testing.T) { test(t, Postgres(t)) })
	t.Run("mysql", func(t *testing.T) { test(t, MySQL(t)) })
	t.Run("sqlite", func(t *testing.T) { test(t, SQLite(t)) })
}

// NewDatabase creates a database on the server.
func (s *DatabaseServer) NewDatabase(tb testing.TB) *Database {
	tb.Helper()
	admin, err := database.Open(s.url(s.adminDatabase), 1)
	require.NoError(tb, err)
	defer admin.Close()
	name := "test_" + strings.ToLower(rand.Text()[:10])
	_, err = admin.ExecContext(tb.Context(), "create database "+name)
	require.NoError(tb, err)
	return OpenDatabase(tb, s.url(name))
}

// OpenDatabase opens one that exists, until the test ends.
func OpenDatabase(tb testing.TB, url string) *Database {
	tb.Helper()
	db, err := database.Open(url, 16)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return &Database{DB: db, URL: url, tb: tb}
}

// MustExec runs a statement. Without args, on PostgreSQL and SQLite, it may be a script.
func (db *Database) MustExec(statement string, args ...any) {
	db.tb.Helper()
	_, err := db.ExecContext(db.tb.Context(), statement, args...)
	require.NoError(db.tb, err, statement)
}

// MustRun runs a script as the database's own client would. On MySQL, each statement must end a line.
func (db *Database) MustRun(script string) {
	db.tb.Helper()
	if db.Dialect == database.Postgres { // in one transaction, as a migration tool would
		db.MustExec(script)
		return
	}
	require.NoError(db.tb, db.RunScript(db.tb.Context(), script), script)
}

// Int returns the one number that a query selects.
func (db *Database) Int(query string, args ...any) (n int) {
	db.tb.Helper()
	require.NoError(db.tb, db.QueryRowContext(db.tb.Context(), query, args...).Scan(&n), query)
	return n
}

// IsMariaDB tells apart the two servers that [MySQL] may start.
func (db *Database) IsMariaDB() bool {
	db.tb.Helper()
	return db.Int("select version() like '%MariaDB%'") == 1
}

var shared = struct {
	sync.Mutex
	servers map[database.Dialect]*DatabaseServer
}{servers: map[database.Dialect]*DatabaseServer{}}

// sharedServer starts a server on first use. It ends when this process does.
func sharedServer(tb testing.TB, dialect database.Dialect) *DatabaseServer {
	tb.Helper()
	shared.Lock()
	defer shared.Unlock()
	if shared.servers[dialect] == nil {
		create := newPostgres
		if dialect == database.MySQL {
			create = newMySQL
		}
		server := create(tb)
		server.Start()
		shared.servers[dialect] = server
	}
	return shared.servers[dialect]
}
