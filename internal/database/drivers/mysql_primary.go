package drivers

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/settle/settle/internal/database"
)

// requirePrimary takes a server for a replica if it is read-only, or has been given another to follow.
func requirePrimary(ctx context.Context, conn fullConn, takesWrites bool) error {
	isReadOnly, err := holds(ctx, conn, database.IsReadOnlySQL+" or cast(@@global.innodb_read_only as char) not in ('0', 'OFF')")
	switch {
	case err != nil:
		return err
	case isReadOnly:
		return fmt.Errorf("the server is read-only, so %w", database.ErrReplica)
	case takesWrites:
		return nil
	}
	hasSource, err := hasRow(ctx, conn, database.ReplicaStatusSQL)
	if _, isRefused := errors.AsType[*mysql.MySQLError](err); isRefused { // MariaDB tells any user this much
		hasSource, err = hasRow(ctx, conn, "show global status where variable_name = 'Slave_running' and value = 'ON'")
	}
	if hasSource {
		return fmt.Errorf("%w; or, if the app does write to it, add %s=true to its URL", database.ErrReplica, database.TakesWritesParameter)
	}
	return err
}

// A primaryConn ends once its server has been made read-only, as in a switchover, so that the
// next connection follows the name to the new primary. The driver's rejectReadOnly notices
// only a write; a rebuild would go on reading a server that falls behind.
type primaryConn struct{ fullConn }

// stayOnPrimary leaves alone a connection that was read-only from the start, as a replica's is.
func stayOnPrimary(ctx context.Context, conn fullConn) (fullConn, error) {
	if isReadOnly, err := holds(ctx, conn, database.IsReadOnlySQL); isReadOnly || err != nil {
		return &replicaConn{conn, time.Now()}, err
	}
	return primaryConn{conn}, nil
}

func (c primaryConn) ResetSession(ctx context.Context) error {
	if err := c.fullConn.ResetSession(ctx); err != nil {
		return err
	}
	if isReadOnly, err := holds(ctx, c.fullConn, database.IsReadOnlySQL); isReadOnly || err != nil {
		return driver.ErrBadConn
	}
	return nil
}

// A replicaConn is short-lived, since it may have reached the old primary before the name had moved.
type replicaConn struct {
	fullConn
	opened time.Time
}

func (c *replicaConn) ResetSession(ctx context.Context) error {
	if time.Since(c.opened) > 5*time.Second {
		return driver.ErrBadConn
	}
	return c.fullConn.ResetSession(ctx)
}
