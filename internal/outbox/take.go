package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/internal/database"
)

// A takeFunc hands the oldest rows that no other relay holds to send, and
// deletes them for good only if send succeeds.
//
// None keeps a cursor. Ids are drawn at INSERT and become visible at COMMIT, so
// a cursor would pass over a transaction that commits late.
type takeFunc func(ctx context.Context, db *sql.DB, send func([]row) error) error

const (
	batchSize = 5000
	maxLanes  = 2

	// holdLimit is how long a relay may hold rows and be silent. Then the server
	// ends its connection, so a frozen relay's rows pass to another.
	holdLimit = 10 * time.Second
)

// A dialect is what the relay does differently on each database.
type dialect struct {
	take  takeFunc
	lanes int    // batches under way at once, in a backlog
	age   string // of a row, in seconds by the database's clock
}

var dialects = map[database.Dialect]dialect{
	database.Postgres: {takePostgres, maxLanes, "extract(epoch from clock_timestamp() - created_at)::float8"},
	database.MySQL:    {takeMySQL, maxLanes, "unix_timestamp(now(3)) - unix_timestamp(created_at)"},
	database.SQLite:   {takeSQLite, 1, "(julianday('now') - julianday(created_at)) * 86400"},
}

// A stricter level, which may be the server's default, would make relays fail
// each other on PostgreSQL, and lock out the app's inserts on MySQL.
var readCommitted = &sql.TxOptions{Isolation: sql.LevelReadCommitted}

func takePostgres(ctx context.Context, db *sql.DB, send func([]row) error) error {
	tx, err := db.BeginTx(ctx, readCommitted)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	// A commit that a crash undoes only sends its rows again, so it need not wait
	// for the disk. The table is near empty whenever it is analysed, which would
	// mislead the planner into a scan of the whole backlog for each batch.
	_, err = tx.ExecContext(ctx, fmt.Sprintf(`set local idle_in_transaction_session_timeout = %d;
		set local synchronous_commit = off; set local enable_seqscan = off`, holdLimit.Milliseconds()))
	if err != nil {
		return err
	}
	rows, err := readRows(ctx, tx.QueryContext, fmt.Sprintf(`delete from settle_outbox
		where ctid = any (array (select ctid from settle_outbox order by id limit %d for update skip locked))
		returning %s`, batchSize, rowColumns))
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := send(rows); err != nil {
		return err
	}
	return tx.Commit()
}

func takeMySQL(ctx context.Context, db *sql.DB, send func([]row) error) (err error) {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := conn.ExecContext(ctx, fmt.Sprintf("set session wait_timeout = %.0f", holdLimit.Seconds())); err != nil {
		return err
	}
	defer func() {
		if _, resetErr := conn.ExecContext(ctx, "set session wait_timeout = default"); err == nil {
			err = resetErr
		}
	}()

	tx, err := conn.BeginTx(ctx, readCommitted)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	rows, err := readRows(ctx, tx.QueryContext,
		fmt.Sprintf("select %s from settle_outbox order by id limit %d for update skip locked", rowColumns, batchSize))
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := send(rows); err != nil {
		return err
	}
	// The join looks up each id alone. "where id in" also locks their neighbours,
	// and so waits for any transaction of the app that has one uncommitted.
	_, err = tx.ExecContext(ctx, `delete settle_outbox
		from json_table('[`+idList(rows)+`]', '$[*]' columns (id bigint path '$')) as sent
		straight_join settle_outbox force index (primary) on settle_outbox.id = sent.id`)
	if err != nil {
		return err
	}
	return tx.Commit()
}

// takeSQLite holds no lock while it sends, as the only one there is would stop
// all of the app's writes. Two relays may send the same row, which does no harm.
func takeSQLite(ctx context.Context, db *sql.DB, send func([]row) error) error {
	rows, err := readRows(ctx, db.QueryContext, fmt.Sprintf("select %s from settle_outbox order by id limit %d", rowColumns, batchSize))
	if err != nil || len(rows) == 0 {
		return err
	}
	if err := send(rows); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "delete from settle_outbox where id in ("+idList(rows)+")")
	return err
}

func idList(rows []row) string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = strconv.FormatInt(r.id, 10)
	}
	return strings.Join(ids, ",")
}

// oldestWait returns the age of the first row, and whether there is one.
func (d dialect) oldestWait(ctx context.Context, db *sql.DB) (wait time.Duration, found bool, err error) {
	var seconds sql.NullFloat64
	err = db.QueryRowContext(ctx, "select "+d.age+" from settle_outbox where id = (select min(id) from settle_outbox)").Scan(&seconds)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, false, nil
	}
	return max(0, time.Duration(seconds.Float64*float64(time.Second))), err == nil, err
}
