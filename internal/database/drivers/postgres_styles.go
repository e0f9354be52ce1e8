package drivers

import (
	"context"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5/stdlib"

	"github.com/settle/settle/internal/database"
)

// A styledConn is a [database.StyledConn].
type styledConn struct{ *stdlib.Conn }

func (styledConn) KeepsStyles() {}

// withStyles sets database.Styles for a whole session, which spares each rebuild a round trip. It leaves alone
// a session that a pooler shares out: that tells a process ID of its own making.
func withStyles(ctx context.Context, conn *stdlib.Conn) (driver.Conn, error) {
	statement := "select " + database.Assignments(database.Styles, "set_config('%s', '%s', false)", ", ") + " where pg_backend_pid() = $1::int8"
	set, err := conn.Conn().Exec(ctx, statement, int64(conn.Conn().PgConn().PID()))
	switch {
	case err != nil:
		return nil, errors.Join(err, conn.Close())
	case set.RowsAffected() == 0:
		return conn, nil
	}
	return styledConn{conn}, nil
}
