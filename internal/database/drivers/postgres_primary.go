package drivers

import (
	"context"
	"database/sql/driver"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/settle/settle/internal/database"
)

// postgresPrimaryDriver is pgx, but refuses a standby. Of a URL's several hosts it takes the primary.
type postgresPrimaryDriver struct{}

func (d postgresPrimaryDriver) Open(dsn string) (driver.Conn, error) { return connectOnce(d, dsn) }

func (postgresPrimaryDriver) OpenConnector(dsn string) (driver.Connector, error) {
	return primaryConnector(dsn), nil
}

// A primaryConnector reads its URL for each connection, as pgx's own does, so that a renewed certificate is found.
type primaryConnector string

func (primaryConnector) Driver() driver.Driver { return postgresPrimaryDriver{} }

func (dsn primaryConnector) Connect(ctx context.Context) (driver.Conn, error) {
	config, err := pgx.ParseConfig(string(dsn))
	if err != nil {
		return nil, err
	}
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary

	// A pooler keeps a connection open while it moves to another server. So this takes the place of pgx's ping.
	checked := time.Now()
	checkAgain := func(ctx context.Context, conn *pgx.Conn) error {
		if time.Since(checked) < time.Second {
			return nil
		}
		checked = time.Now()
		if config.ValidateConnect(ctx, conn.PgConn()) != nil {
			return driver.ErrBadConn
		}
		return nil
	}
	never := func(context.Context, stdlib.ShouldPingParams) bool { return false }

	conn, err := stdlib.GetConnector(*config, stdlib.OptionShouldPing(never), stdlib.OptionResetSession(checkAgain)).Connect(ctx)
	if errors.Is(err, pgconn.ErrStandbyConnection) {
		return nil, database.ErrReplica
	} else if err != nil {
		return nil, err
	}
	return withStyles(ctx, conn.(*stdlib.Conn))
}
