package relay

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
)

// A sendFunc returns the rows that it is done with.
type sendFunc func([]row) (sent []row, err error)

// A takeFunc hands send the oldest rows that meet a condition and that no other
// relay holds, and deletes for good only those that were sent.
//
// None keeps a cursor. Ids are drawn at INSERT and become visible at COMMIT, so
// a cursor would pass over a transaction that commits late.
type takeFunc func(ctx context.Context, db *sql.DB, from rowSource, condition string, send sendFunc) error

const (
	batchSize       = 5000
	mostParallelism = 2

	// holdLimit is how long a relay may hold rows and be silent. Then the server
	// ends its connection, so a frozen relay's rows pass to another.
	holdLimit = 10 * time.Second
)

// A dialect is what the relay does differently on each database.
type dialect struct {
	take        takeFunc
	parallelism int    // batches under way at once, in a backlog
	aggregate   string // of a row, to compare with its letter case
	tableID     string // changes when the outbox is emptied or made anew, if the database tells
	holdID      string // of the row in settle_fleet
	now         string // by the database's clock, in Unix milliseconds
	age         string // of a row, in seconds by the database's clock
}

var dialects = map[database.Dialect]dialect{
	database.Postgres: {
		take: takePostgres, parallelism: mostParallelism, holdID: database.PostgresHistorySQL, aggregate: "aggregate", tableID: "pg_relation_filenode('settle_outbox')::text",
		now: "(extract(epoch from clock_timestamp()) * 1000)::bigint", age: "extract(epoch from clock_timestamp() - created_at)::float8",
	},
	database.MySQL: {
		take: takeMySQL, parallelism: mostParallelism, holdID: "1", aggregate: "cast(aggregate as binary)",
		now: "cast(unix_timestamp(now(3)) * 1000 as signed)", age: "unix_timestamp(now(3)) - unix_timestamp(created_at)",
	},
	database.SQLite: {
		take: takeSQLite, parallelism: 1, holdID: "1", aggregate: "aggregate",
		now: "cast(unixepoch('subsec') * 1000 as integer)", age: "(julianday('now') - julianday(created_at)) * 86400",
	},
}

// A stricter level, which may be the server's default, would make relays fail
// each other on PostgreSQL, and lock out the app's inserts on MySQL.
var readCommitted = &sql.TxOptions{Isolation: sql.LevelReadCommitted}

func takePostgres(ctx context.Context, db *sql.DB, from rowSource, condition string, send sendFunc) error {
	tx, err := db.BeginTx(ctx, readCommitted)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	// A commit that a crash undoes only sends its rows again, so it need not wait
	// for the disk. The table is near empty whenever it is analysed, which would
	// mislead the planner into a scan of the whole backlog for each batch. A plan that
	// must scan all the same then seems so dear that it would be compiled.
	_, err = tx.ExecContext(ctx, fmt.Sprintf(`set local idle_in_transaction_session_timeout = %d;
		set local synchronous_commit = off; set local enable_seqscan = off; set local jit = off`, holdLimit.Milliseconds()))
	if err != nil {
		return err
	}
	rows, err := from.read(ctx, tx, func(columns string) string {
		return fmt.Sprintf(`delete from %s where ctid = any (array (select ctid from %[1]s where %s order by id limit %d for update skip locked))
			returning %s`, from.name(), condition, batchSize, columns)
	})
	if err != nil || len(rows) == 0 {
		return err
	}
	sent, err := send(rows)
	if err != nil {
		return err
	}
	if len(sent) == len(rows) {
		return tx.Commit()
	}
	if err := tx.Rollback(); err != nil {
		return err
	}
	return deleteRows(ctx, db, from, sent)
}

func takeMySQL(ctx context.Context, db *sql.DB, from rowSource, condition string, send sendFunc) (err error) {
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
	rows, err := from.read(ctx, tx, func(columns string) string { return selectOldest(from, columns, condition) + " for update skip locked" })
	if err != nil || len(rows) == 0 {
		return err
	}
	sent, err := send(rows)
	if err != nil {
		return err
	}
	// The join looks up each id alone. "where id in" also locks their neighbours,
	// and so waits for any transaction of the app that has one uncommitted.
	_, err = tx.ExecContext(ctx, fmt.Sprintf(`delete %s from json_table('[%s]', '$[*]' columns (id bigint path '$')) as sent
		straight_join %[1]s force index (primary) on %[1]s.id = sent.id`, from.name(), idList(sent)))
	if err != nil {
		return err
	}
	return tx.Commit()
}

// takeSQLite holds no lock while it sends, as the only one there is would stop
// all of the app's writes. Two relays may send the same row, which does no harm.
func takeSQLite(ctx context.Context, db *sql.DB, from rowSource, condition string, send sendFunc) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
	if err != nil {
		return err
	}
	rows, err := from.read(ctx, tx, func(columns string) string { return selectOldest(from, columns, condition) })
	if err = cmp.Or(err, tx.Rollback()); err != nil || len(rows) == 0 {
		return err
	}
	sent, err := send(rows)
	if err != nil {
		return err
	}
	return deleteRows(ctx, db, from, sent)
}

func selectOldest(from rowSource, columns, condition string) string {
	return fmt.Sprintf("select %s from %s where %s order by id limit %d", columns, from.name(), condition, batchSize)
}

func deleteRows(ctx context.Context, db *sql.DB, from rowSource, rows []row) (err error) {
	if len(rows) > 0 {
		_, err = db.ExecContext(ctx, "delete from "+from.name()+" where id in ("+idList(rows)+")")
	}
	return err
}

// notOf returns the condition that a row is of none of the aggregates. Their names
// are valid, and so need no escaping.
func (d dialect) notOf(aggregates map[string]error) string {
	if len(aggregates) == 0 {
		return "true"
	}
	return d.aggregate + " not in ('" + strings.Join(slices.Sorted(maps.Keys(aggregates)), "', '") + "')"
}

func idList(rows []row) string {
	ids := make([]string, len(rows))
	for i, r := range rows {
		ids[i] = strconv.FormatInt(r.id, 10)
	}
	return strings.Join(ids, ",")
}

// TryTaking does all that a relay does to the tables, to no row.
func TryTaking(ctx context.Context, db *database.DB, f *install.Findings) error {
	sources := []rowSource{outboxRows{}, lookupRows{}}
	if !f.HasLookups {
		sources = sources[:1]
	}
	for _, from := range sources {
		err := dialects[db.Dialect].take(ctx, db.DB, from, "1 = 0", nil)
		if err == nil {
			_, err = db.ExecContext(ctx, "delete from "+from.name()+" where 1 = 0")
		}
		if err != nil {
			return fmt.Errorf("the relay cannot take rows from %s, for which it needs SELECT, UPDATE and DELETE on a primary: %w", from.name(), err)
		}
	}
	return nil
}

// oldestWait returns the age of the first row, and whether there is one.
func (d dialect) oldestWait(ctx context.Context, db *sql.DB, from rowSource) (wait time.Duration, found bool, err error) {
	var seconds sql.NullFloat64
	err = db.QueryRowContext(ctx, fmt.Sprintf("select %s from %s where id = (select min(id) from %[2]s)", d.age, from.name())).Scan(&seconds)
	if errors.Is(err, sql.ErrNoRows) {
		return 0, false, nil
	}
	return max(0, time.Duration(seconds.Float64*float64(time.Second))), err == nil, err
}
