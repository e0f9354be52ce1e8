package drivers

import (
	"context"
	"database/sql/driver"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/settle/settle/internal/database"
)

// mysqlDriver is go-sql-driver/mysql with three changes: see [limitedConn], [typedConn] and [primaryConn].
type mysqlDriver struct{ needsPrimary bool }

func (d mysqlDriver) Open(dsn string) (driver.Conn, error) { return connectOnce(d, dsn) }

func (d mysqlDriver) OpenConnector(dsn string) (driver.Connector, error) {
	config, err := mysql.ParseDSN(dsn)
	if err != nil {
		return nil, err
	}
	config.Logger = &mysql.NopLogger{} // it would write to stderr; the caller gets an error too
	c := connector{types: types{namesBooleans: strings.Contains(config.FormatDSN(), "tinyInt1IsBool=true")}}
	c.needsPrimary, c.takesWrites = d.needsPrimary, strings.EqualFold(config.Params[database.TakesWritesParameter], "true")
	delete(config.Params, database.TakesWritesParameter)
	if zone, isGiven := config.Params[database.ZoneParameter]; isGiven {
		delete(config.Params, database.ZoneParameter)
		if c.types.zone, err = database.Zone(zone); err != nil {
			return nil, err
		}
	}
	if err := config.Apply(mysql.TinyInt1IsBool(false)); err != nil {
		return nil, err
	}
	c.Connector, err = mysql.NewConnector(config)
	return c, err
}

type connector struct {
	driver.Connector
	types                     types
	needsPrimary, takesWrites bool
}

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
	conn, err := adapt(ctx, inner.(fullConn), c.types)
	if err == nil && c.needsPrimary {
		err = requirePrimary(ctx, conn, c.takesWrites)
	}
	if err != nil {
		return nil, errors.Join(err, inner.Close())
	}
	return conn, nil
}

func adapt(ctx context.Context, conn fullConn, t types) (_ fullConn, err error) {
	if t.isMariaDB, err = holds(ctx, conn, database.IsMariaDBSQL); err != nil {
		return nil, err
	}
	if conn, err = stayOnPrimary(ctx, typedConn{conn, t}); err != nil {
		return nil, err
	}
	if t.isMariaDB {
		return limit(ctx, conn, "max_statement_time", time.Second)
	}
	return limit(ctx, conn, "max_execution_time", time.Millisecond)
}

// holds asks the server whether a condition is true.
func holds(ctx context.Context, conn driver.QueryerContext, condition string) (bool, error) {
	return hasRow(ctx, conn, "select 1 from dual where "+condition)
}

func hasRow(ctx context.Context, conn driver.QueryerContext, query string) (bool, error) {
	result, err := conn.QueryContext(ctx, query, nil)
	if err != nil {
		return false, err
	}
	if err = result.Next(make([]driver.Value, len(result.Columns()))); errors.Is(err, io.EOF) {
		return false, result.Close()
	}
	return true, errors.Join(err, result.Close())
}
