// Package outbox records invalidations in the app's own database transaction.
// They take effect if it commits, and only then, whatever crashes in between.
//
// It writes to the table that "settle outbox sql" prints. The daemon's relay
// moves the rows to Redis, so an app that uses only this package needs no
// connection to Redis.
package outbox

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
)

// A Dialect writes outbox rows for one family of databases.
type Dialect int

// The dialects. MySQL includes MariaDB.
const (
	Postgres Dialect = iota + 1
	MySQL
	SQLite
)

// rowsPerInsert stays well within every database's limit on placeholders.
const rowsPerInsert = 100

// Invalidate records in tx that the inputs of a key changed.
func (d Dialect) Invalidate(ctx context.Context, tx *sql.Tx, aggregate, key string) error {
	return d.Emit(ctx, tx, event.Invalidation{Aggregate: aggregate, Key: key})
}

// Emit records invalidations in tx. If one can never be valid, the error matches
// [event.ErrInvalid] and tx is untouched. After any other error, roll tx back.
func (d Dialect) Emit(ctx context.Context, tx *sql.Tx, invs ...event.Invalidation) error {
	return d.emit(invs, func(statement string, args []any) error {
		_, err := tx.ExecContext(ctx, statement, args...)
		return err
	})
}

// A PgxTx is a transaction of github.com/jackc/pgx, which this package need not import.
type PgxTx[Result any] interface {
	Exec(ctx context.Context, sql string, arguments ...any) (Result, error)
}

// EmitPgx is [Dialect.Emit] for a pgx.Tx.
func EmitPgx[Result any](ctx context.Context, tx PgxTx[Result], invs ...event.Invalidation) error {
	return Postgres.emit(invs, func(statement string, args []any) error {
		_, err := tx.Exec(ctx, statement, args...)
		return err
	})
}

func (d Dialect) emit(invs []event.Invalidation, exec func(statement string, args []any) error) error {
	for i, inv := range invs {
		if err := d.validate(inv); err != nil {
			return fmt.Errorf("outbox: invalidation %d of %d: %w", i+1, len(invs), err)
		}
	}
	for batch := range slices.Chunk(invs, rowsPerInsert) {
		if err := exec(d.insert(batch)); err != nil {
			return fmt.Errorf("outbox: %w", err)
		}
	}
	return nil
}

func (d Dialect) validate(inv event.Invalidation) error {
	if d < Postgres || d > SQLite {
		return fmt.Errorf("%w: the Dialect is none of Postgres, MySQL and SQLite", event.ErrInvalid)
	}
	if d != MySQL && strings.ContainsRune(inv.Key+inv.Prefix+inv.Tag, 0) {
		return fmt.Errorf("%w: this database's text cannot hold the key's NUL byte", event.ErrInvalid)
	}
	return inv.Validate()
}

func (d Dialect) insert(invs []event.Invalidation) (statement string, args []any) {
	rows, columns := make([]string, len(invs)), "aggregate, event_key, event_prefix, event_all, event_now, reason, traceparent"
	// A table that the first release made has no such column.
	hasTags := slices.ContainsFunc(invs, func(inv event.Invalidation) bool { return inv.Tag != "" })
	if hasTags {
		columns += ", event_tag"
	}
	for i, inv := range invs {
		values := []any{inv.Aggregate, inv.Key, orNull(inv.Prefix), inv.All, inv.Now, remark(inv.Reason), remark(inv.TraceParent)}
		if hasTags {
			values = append(values, orNull(inv.Tag))
		}
		marks := make([]string, len(values))
		for j := range values {
			marks[j] = d.placeholder(len(args) + j + 1)
		}
		rows[i], args = "("+strings.Join(marks, ", ")+")", append(args, values...)
	}
	return "insert into settle_outbox (" + columns + ") values " + strings.Join(rows, ", "), args
}

func (d Dialect) placeholder(n int) string {
	if d == Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}

// remark trims text that only informs, so that it cannot fail the app's transaction.
func remark(s string) sql.NullString {
	return orNull(text.Cut(strings.ReplaceAll(s, "\x00", ""), event.MaxReasonLen))
}

func orNull(s string) sql.NullString { return sql.NullString{String: s, Valid: s != ""} }
