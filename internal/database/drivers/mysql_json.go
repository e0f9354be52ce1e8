package drivers

import (
	"context"
	"database/sql/driver"
	"math"
	"reflect"
)

// A jsonConn names MariaDB's JSON columns JSON, as the driver does MySQL's, so that
// the SQL handler embeds them. All but [rows.ColumnTypeDatabaseTypeName] is the way
// down to that method.
type jsonConn struct{ fullConn }

type (
	stmt struct{ fullStmt }
	rows struct{ fullRows }

	fullStmt interface {
		driver.Stmt
		driver.StmtExecContext
		driver.StmtQueryContext
	}
	fullRows interface {
		driver.RowsNextResultSet
		driver.RowsColumnTypeDatabaseTypeName
	}
)

func (c jsonConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	inner, err := c.fullConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt{inner.(fullStmt)}, nil
}

func (c jsonConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	return wrapRows(c.fullConn.QueryContext(ctx, query, args))
}

func (s stmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return wrapRows(s.fullStmt.QueryContext(ctx, args))
}

func wrapRows(inner driver.Rows, err error) (driver.Rows, error) {
	if err != nil {
		return nil, err
	}
	return rows{inner.(fullRows)}, nil
}

// ColumnTypeDatabaseTypeName knows MariaDB's JSON by its definition: LONGTEXT
// with a binary collation. The driver keeps a column's length and flags to
// itself, hence the reflection; a test on MariaDB fails if their names change.
func (r rows) ColumnTypeDatabaseTypeName(i int) string {
	const binaryFlag = 1 << 7
	name := r.fullRows.ColumnTypeDatabaseTypeName(i)
	if name != "TEXT" { // a table's text column of any size; an expression is a LONGTEXT
		return name
	}
	column := reflect.ValueOf(r.fullRows).Elem().FieldByName("rs").FieldByName("columns").Index(i)
	if column.FieldByName("length").Uint() == math.MaxUint32 && column.FieldByName("flags").Uint()&binaryFlag != 0 {
		return "JSON"
	}
	return name
}
