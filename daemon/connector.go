package daemon

import (
	"context"
	"database/sql/driver"

	"github.com/jackc/pgx/v5/stdlib"
)

// A connector refuses for database/sql what the recorder would. pgx's driver would report that as a bad connection, with no cause.
type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return connection{conn.(*stdlib.Conn)}, nil
}

type connection struct{ *stdlib.Conn }

func (c connection) ExecContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Result, error) {
	if isUnrecorded(ctx, sql) {
		return nil, ErrUnrecorded
	}
	return c.Conn.ExecContext(ctx, sql, args)
}

func (c connection) QueryContext(ctx context.Context, sql string, args []driver.NamedValue) (driver.Rows, error) {
	if isUnrecorded(ctx, sql) {
		return nil, ErrUnrecorded
	}
	return c.Conn.QueryContext(ctx, sql, args)
}

func (c connection) PrepareContext(ctx context.Context, sql string) (driver.Stmt, error) {
	stmt, err := c.Conn.PrepareContext(ctx, sql)
	if err != nil {
		return nil, err
	}
	return prepared{stmt.(*stdlib.Stmt), c, sql}, nil
}

type prepared struct {
	*stdlib.Stmt
	conn connection
	sql  string
}

func (p prepared) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return p.conn.ExecContext(ctx, p.sql, args)
}

func (p prepared) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return p.conn.QueryContext(ctx, p.sql, args)
}
