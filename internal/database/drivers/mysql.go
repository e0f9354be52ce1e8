package drivers

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"math"
	"reflect"

	"github.com/go-sql-driver/mysql"
)

// mysqlDriver is go-sql-driver/mysql with one change: it names MariaDB's JSON
// columns JSON, as it does MySQL's, so that the SQL handler embeds them. All
// but [rows.ColumnTypeDatabaseTypeName] is the way down to that method.
type mysqlDriver struct{}

func (d mysqlDriver) Open(dsn string) (driver.Conn, error) {
	c, err := d.OpenConnector(dsn)
	if err != nil {
		return nil, err
	}
	return c.Connect(context.Background())
}

func (mysqlDriver) OpenConnector(dsn string) (driver.Connector, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	config.Logger = &mysql.NopLogger{} // it would write to stderr; the caller gets an error too
	c, err := mysql.NewConnector(config)
	return connector{c}, err
}

type (
	connector struct{ driver.Connector }
	conn      struct{ fullConn }
	stmt      struct{ fullStmt }
	rows      struct{ fullRows }

	fullConn interface {
		driver.Conn
		driver.ConnBeginTx
		driver.ConnPrepareContext
		driver.ExecerContext
		driver.QueryerContext
		driver.NamedValueChecker
		driver.Pinger
		driver.SessionResetter
		driver.Validator
	}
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

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	mariaDB, err := isMariaDB(ctx, inner.(fullConn))
	switch {
	case err != nil:
		return nil, errors.Join(err, inner.Close())
	case mariaDB:
		return conn{inner.(fullConn)}, nil
	}
	return inner, nil
}

func isMariaDB(ctx context.Context, c driver.QueryerContext) (bool, error) {
	result, err := c.QueryContext(ctx, "select version()", nil)
	if err != nil {
		return false, err
	}
	row := make([]driver.Value, 1)
	err = result.Next(row)
	version, _ := row[0].([]byte)
	mariaDB := bytes.Contains(version, []byte("MariaDB"))
	return mariaDB, errors.Join(err, result.Close())
}

func (c conn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	inner, err := c.fullConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt{inner.(fullStmt)}, nil
}

func (c conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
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
