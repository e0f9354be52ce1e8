package drivers

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"time"

	"github.com/go-sql-driver/mysql"
)

// mysqlDriver is go-sql-driver/mysql with two changes: see [limitedConn] and [jsonConn].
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

type connector struct{ driver.Connector }

// fullConn is all that database/sql looks for in the driver's connection.
type fullConn interface {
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

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	inner, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	conn, err := adapt(ctx, inner.(fullConn))
	if err != nil {
		return nil, errors.Join(err, inner.Close())
	}
	return conn, nil
}

func adapt(ctx context.Context, conn fullConn) (fullConn, error) {
	mariaDB, err := holds(ctx, conn, "version() like '%MariaDB%'")
	if err != nil {
		return nil, err
	}
	if mariaDB {
		return limit(ctx, jsonConn{conn}, "max_statement_time", time.Second)
	}
	return limit(ctx, conn, "max_execution_time", time.Millisecond)
}

// holds asks the server whether a condition is true.
func holds(ctx context.Context, conn driver.QueryerContext, condition string) (bool, error) {
	result, err := conn.QueryContext(ctx, "select 1 from dual where "+condition, nil)
	if err != nil {
		return false, err
	}
	if err = result.Next(make([]driver.Value, 1)); errors.Is(err, io.EOF) {
		return false, result.Close()
	}
	return true, errors.Join(err, result.Close())
}
