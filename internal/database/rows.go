package database

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
)

// A Querier is a pool, a connection or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// Collect returns a query's rows. fields lists where in a T each column goes.
func Collect[T any](ctx context.Context, q Querier, fields func(*T) []any, query string, args ...any) (all []T, err error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var row T
		if err := rows.Scan(fields(&row)...); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// Column returns the one column of a query's rows.
func Column[T any](ctx context.Context, q Querier, query string, args ...any) ([]T, error) {
	return Collect(ctx, q, func(cell *T) []any { return []any{cell} }, query, args...)
}

// HasTable reports whether a query could name the table, without one that would fail and be logged.
func (db *DB) HasTable(ctx context.Context, name string) (exists bool, err error) {
	query := map[Dialect]string{
		Postgres: "select to_regclass($1) is not null",
		MySQL:    "select count(*) > 0 from information_schema.tables where table_schema = database() and table_name = ?",
		SQLite:   "select count(*) > 0 from sqlite_master where type = 'table' and name = ?",
	}[db.Dialect]
	err = db.QueryRowContext(ctx, query, name).Scan(&exists)
	return exists, err
}

// SQLState returns the code of an error that PostgreSQL has sent, or else "".
func SQLState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) {
		return coded.SQLState()
	}
	return ""
}

// ColumnNames returns those of a query's result.
func ColumnNames(ctx context.Context, q Querier, query string, args ...any) ([]string, error) {
	rows, err := q.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	return names, cmp.Or(err, rows.Err())
}

// TypeNameSQL is SQL for the name of the PostgreSQL type with that OID: for a domain the type
// that it is over, and "enum" for any of those. Another that is neither built in nor citext has none.
func TypeNameSQL(oid string) string {
	return `(with recursive chain as (
			select typname, typtype, typbasetype, oid as id from pg_type where oid = ` + oid + `
			union all select base.typname, base.typtype, base.typbasetype, base.oid from pg_type base join chain on base.oid = chain.typbasetype
		) select case when typtype = 'e' then 'enum' when id < 16384 or typname = 'citext' then typname::text else '' end
		from chain where typtype <> 'd')`
}
