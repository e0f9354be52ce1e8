// Package drivers links the drivers that database.Open uses. None needs cgo.
package drivers

import (
	"context"
	"database/sql"
	"database/sql/driver"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx/v5"
	_ "modernc.org/sqlite"             // registers "sqlite"

	"github.com/settle/settle/internal/database"
)

func init() {
	sql.Register(database.MySQLDriver, mysqlDriver{})
	sql.Register(database.MySQLPrimaryDriver, mysqlDriver{needsPrimary: true})
	sql.Register(database.PostgresDriver, postgresDriver{})
	sql.Register(database.PostgresPrimaryDriver, postgresDriver{needsPrimary: true})
}

// connectOnce is a driver's Open, which database/sql does not call if it has OpenConnector.
func connectOnce(d driver.DriverContext, dsn string) (driver.Conn, error) {
	c, err := d.OpenConnector(dsn)
	if err != nil {
		return nil, err
	}
	return c.Connect(context.Background())
}
