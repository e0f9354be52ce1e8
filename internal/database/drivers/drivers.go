// Package drivers links the drivers that database.Open uses. None needs cgo.
package drivers

import (
	"database/sql"

	_ "github.com/jackc/pgx/v5/stdlib" // registers "pgx/v5"
	_ "modernc.org/sqlite"             // registers "sqlite"

	"github.com/settle/settle/internal/database"
)

func init() { sql.Register(database.MySQLDriver, mysqlDriver{}) }
