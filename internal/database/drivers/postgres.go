package drivers

import (
	"context"
	"database/sql/driver"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/settle/settle/internal/database"
)

// postgresDriver is pgx, but replaces a session whose defaults have changed, such as the database's time zone.
type postgresDriver struct {
	needsPrimary bool // it refuses a standby. Of a URL's several hosts it takes the primary
}

func (d postgresDriver) Open(dsn string) (driver.Conn, error) { return connectOnce(d, dsn) }

func (d postgresDriver) OpenConnector(dsn string) (driver.Connector, error) {
	return &postgresConnector{postgresDriver: d, dsn: dsn}, nil
}

// A postgresConnector reads its URL for each connection, as pgx's own does, so that a renewed certificate is found.
type postgresConnector struct {
	postgresDriver
	dsn      string
	defaults atomic.Pointer[string] // as the last session found them
}

func (c *postgresConnector) Driver() driver.Driver { return c.postgresDriver }

func (c *postgresConnector) Connect(ctx context.Context) (driver.Conn, error) {
	config, err := pgx.ParseConfig(c.dsn)
	if err != nil {
		return nil, err
	}
	if c.needsPrimary {
		config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}

	// A pooler keeps a connection open while it moves to another server. So this takes the place of pgx's ping.
	var began session
	checked, earlier := time.Now(), c.defaults.Load()
	checkAgain := func(ctx context.Context, conn *pgx.Conn) error {
		if time.Since(checked) < database.SessionsFollowWithin {
			return nil
		}
		checked = time.Now()
		if now, err := readSession(ctx, conn); err != nil || now != began {
			return driver.ErrBadConn
		}
		return nil
	}
	never := func(context.Context, stdlib.ShouldPingParams) bool { return false }
	opened, err := stdlib.GetConnector(*config, stdlib.OptionShouldPing(never), stdlib.OptionResetSession(checkAgain)).Connect(ctx)
	if errors.Is(err, pgconn.ErrStandbyConnection) {
		return nil, database.ErrReplica
	} else if err != nil {
		return nil, err
	}

	conn := opened.(*stdlib.Conn)
	if began, err = readSession(ctx, conn.Conn()); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	c.defaults.Store(new(began.defaults))
	if mayHaveBegunBefore := earlier != nil && *earlier != began.defaults; mayHaveBegunBefore {
		_ = conn.Close()
		return c.Connect(ctx)
	}
	if !c.needsPrimary {
		return conn, nil
	}
	return withStyles(ctx, conn)
}

// A session is good for as long as this stays the same.
type session struct {
	isStandby bool
	defaults  string
}

func readSession(ctx context.Context, conn *pgx.Conn) (s session, err error) {
	err = conn.QueryRow(ctx, "select pg_is_in_recovery(), "+database.SessionDefaultsSQL).Scan(&s.isStandby, &s.defaults)
	return s, err
}
