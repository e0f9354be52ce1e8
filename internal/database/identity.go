package database

import (
	"context"
	"path/filepath"
	"time"
)

// PostgreSQL discards its statistics whenever it replays its log: after a crash, as a standby, and when it is
// restored. It keeps them over a clean restart. So the time of their reset names one unbroken history of one server.
const postgresIdentity = `select concat_ws(' ', oid, extract(epoch from pg_stat_get_bgwriter_stat_reset_time()))
	from pg_database where datname = current_database()`

// PostgresHistorySQL is that as an integer. In a row's key, it keeps the rows of a restored dump apart from the database's own.
const PostgresHistorySQL = "hashtext((" + postgresIdentity + "))"

// Identity tells the database from any other, and on PostgreSQL from itself before it may have lost commits.
func (db *DB) Identity(ctx context.Context) (identity string, err error) {
	switch db.Dialect {
	case Postgres:
		err = db.QueryRowContext(ctx, postgresIdentity).Scan(&identity)
	case MySQL:
		err = db.QueryRowContext(ctx, "select concat_ws(' ', @@server_id, @@hostname, @@port, database())").Scan(&identity)
	case SQLite:
		if db.File != "" {
			identity, err = filepath.Abs(db.File)
		}
	}
	return identity, err
}

// SessionDefaultsSQL is one text that changes with what ALTER DATABASE and ALTER ROLE have set for a new session on PostgreSQL.
const SessionDefaultsSQL = `(select coalesce(string_agg(xmin::text, ' ' order by setdatabase, setrole), '') from pg_db_role_setting
	where setdatabase in (0, (select oid from pg_database where datname = current_database()))
		and setrole in (0, (select oid from pg_roles where rolname = session_user)))`

// SessionsFollowWithin is how long a pool may go on handing out a session that began under other defaults.
const SessionsFollowWithin = time.Second
