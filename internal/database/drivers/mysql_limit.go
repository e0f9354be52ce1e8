package drivers

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"
)

// A limitedConn has the server end a statement soon after its context's deadline. The
// driver only hangs up, which the server does not notice while it computes: each retry
// of a slow query would add one more. KILL is no answer, since behind a load balancer
// a second connection may reach another server.
type limitedConn struct {
	fullConn
	variable string
	unit     time.Duration
	current  time.Duration // 0 for none
}

// limit leaves alone a connection that has a limit already, from its URL or its server.
func limit(ctx context.Context, conn fullConn, variable string, unit time.Duration) (fullConn, error) {
	if limited, err := holds(ctx, conn, "@@"+variable+" > 0"); limited || err != nil {
		return conn, err
	}
	return &limitedConn{fullConn: conn, variable: variable, unit: unit}, nil
}

func (c *limitedConn) follow(ctx context.Context) error {
	var wanted time.Duration
	if deadline, ok := ctx.Deadline(); ok {
		// Whole seconds seldom change. One more lets the caller's own error come first.
		wanted = max(time.Until(deadline), 0).Round(time.Second) + time.Second
	}
	if wanted == c.current {
		return nil
	}
	_, err := c.fullConn.ExecContext(ctx, fmt.Sprintf("set session %s = %d", c.variable, wanted/c.unit), nil)
	if err == nil {
		c.current = wanted
	}
	return err
}

func (c *limitedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	return c.fullConn.PrepareContext(ctx, query)
}

func (c *limitedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	return c.fullConn.QueryContext(ctx, query, args)
}

func (c *limitedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.follow(ctx); err != nil {
		return nil, err
	}
	return c.fullConn.ExecContext(ctx, query, args)
}
