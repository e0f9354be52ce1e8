package install

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/database"
)

// A SchemaVersion changes whenever a database's schema does, or what else a query's meaning rests on.
// A database that has no quick way to tell has the zero SchemaVersion.
type SchemaVersion struct {
	schema          string
	SessionDefaults string
}

// ReadSchemaVersion takes the latest findings, which say what else the queries read.
func ReadSchemaVersion(ctx context.Context, db *database.DB, latest *Findings) (s SchemaVersion, err error) {
	switch db.Dialect {
	case database.Postgres:
		parts := strings.Join(append([]string{follow.SchemaVersionSQL}, latest.readings...), ", ")
		err = db.QueryRowContext(ctx, fmt.Sprintf("select md5(array[%s]::text), %s", parts, database.SessionDefaultsSQL)).Scan(&s.schema, &s.SessionDefaults)
	case database.SQLite:
		err = db.QueryRowContext(ctx, "pragma schema_version").Scan(&s.schema)
	case database.MySQL:
	}
	return s, err
}
