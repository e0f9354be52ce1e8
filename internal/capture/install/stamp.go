package install

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/database"
)

// A Stamp changes whenever a database's schema does, or what else a query's meaning rests on.
// A database that has no quick way to tell has the zero Stamp.
type Stamp struct {
	schema          string
	SessionDefaults string
}

// ReadStamp takes the latest findings, which say what else the queries read.
func ReadStamp(ctx context.Context, db *database.DB, latest *Findings) (s Stamp, err error) {
	switch db.Dialect {
	case database.Postgres:
		parts := strings.Join(append([]string{follow.SchemaStampSQL}, latest.readings...), ", ")
		err = db.QueryRowContext(ctx, fmt.Sprintf("select md5(array[%s]::text), %s", parts, database.SessionDefaultsSQL)).Scan(&s.schema, &s.SessionDefaults)
	case database.SQLite:
		err = db.QueryRowContext(ctx, "pragma schema_version").Scan(&s.schema)
	case database.MySQL:
	}
	return s, err
}
