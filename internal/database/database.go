// Package database opens the databases that settle.yaml names by URL.
//
// It links no driver: a program that calls [Open] imports the package drivers.
package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/settle/settle/internal/database/sqltext"
)

// A Dialect is a family of databases that share their SQL.
type Dialect string

// The dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = "postgres"
	MySQL    Dialect = "mysql"
	SQLite   Dialect = "sqlite"
)

// The names under which the package drivers registers its own.
const (
	MySQLDriver           = "settle-mysql"
	MySQLPrimaryDriver    = "settle-mysql-primary"
	PostgresDriver        = "settle-postgres"
	PostgresPrimaryDriver = "settle-postgres-primary"
)

// ErrReplica is why a pool of [OpenPrimary] does not connect to a server.
var ErrReplica = errors.New("url is a replica, on which a rebuild could store old rows as fresh; name both servers, as in {url: PRIMARY, replica: THIS}")

// DefaultMaxConnections is the size of a pool for which none is given.
const DefaultMaxConnections = 8

// A DB is a pool of connections to one database.
type DB struct {
	*sql.DB
	Dialect Dialect
	Address string // where it is, with no secret
	File    string // of SQLite, unless it is in memory
	User    string // of PostgreSQL, if the URL or PGUSER names one
	// HasOwnZone says that a MySQL URL has chosen the sessions' time zone.
	HasOwnZone bool

	dsn func() string // a function, which no log can print
}

// DSN returns what the driver connects with. It holds the password.
func (db *DB) DSN() string { return db.dsn() }

// Open returns a pool for a postgres://, mysql:// or sqlite: URL. It does not
// connect. Its errors never hold the password.
func Open(url string, maxConnections int) (*DB, error) {
	src, err := parse(url)
	if err != nil {
		return nil, err
	}
	return src.open(maxConnections)
}

// OpenPrimary is [Open] for a URL that must have every commit. Its connections fail with [ErrReplica] if it may not.
func OpenPrimary(url string, maxConnections int) (*DB, error) {
	src, err := parse(url)
	if err != nil {
		return nil, err
	}
	src.driver = cmp.Or(map[Dialect]string{Postgres: PostgresPrimaryDriver, MySQL: MySQLPrimaryDriver}[src.dialect], src.driver)
	return src.open(maxConnections)
}

func (src parsedDSN) open(maxConnections int) (*DB, error) {
	db, err := sql.Open(src.driver, src.dsn)
	if err != nil {
		return nil, fmt.Errorf("%s URL: %w", src.dialect, err)
	}
	size := cmp.Or(maxConnections, DefaultMaxConnections)
	if src.inMemory {
		src.path = ""
		size = 1 // each connection would be a database of its own
	} else {
		db.SetConnMaxIdleTime(5 * time.Minute)
		db.SetConnMaxLifetime(time.Hour) // follows a name that has moved to another server
	}
	db.SetMaxOpenConns(size)
	db.SetMaxIdleConns(size)
	dsn := func() string { return src.dsn }
	return &DB{DB: db, Dialect: src.dialect, Address: src.address, File: src.path, User: src.user, HasOwnZone: src.hasOwnZone, dsn: dsn}, nil
}

// DialectOf checks a URL as [Open] does, and returns its dialect. It needs no driver.
func DialectOf(url string) (Dialect, error) {
	src, err := parse(url)
	return src.dialect, err
}

// AskDialect asks the server, for a pool that an app has opened with any driver.
func AskDialect(ctx context.Context, q Querier) (Dialect, error) {
	var version string
	err := q.QueryRowContext(ctx, "select version()").Scan(&version)
	switch {
	case err == nil && strings.Contains(version, "PostgreSQL"):
		return Postgres, nil
	case err == nil:
		return MySQL, nil
	case q.QueryRowContext(ctx, "select sqlite_version()").Scan(&version) == nil:
		return SQLite, nil
	}
	return "", err
}

// Syntax returns how the dialect writes its tokens.
func (d Dialect) Syntax() sqltext.Syntax {
	return map[Dialect]sqltext.Syntax{Postgres: sqltext.Postgres, MySQL: sqltext.MySQL, SQLite: sqltext.SQLite}[d]
}
