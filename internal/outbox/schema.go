// Package outbox turns rows that an app commits to the table settle_outbox into
// invalidations. It holds the table's DDL, the PostgreSQL triggers that write
// such rows for an app that does not, and the [Relay] that moves them to Redis.
package outbox

import (
	"embed"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/database"
)

//go:embed sql
var scripts embed.FS

// SQL returns a script that creates the table and the triggers. It can be run twice.
func SQL(dialect database.Dialect, triggers []Trigger) (string, error) {
	table, err := scripts.ReadFile("sql/" + string(dialect) + ".sql")
	if err != nil {
		return "", fmt.Errorf("no outbox for the dialect %q; write postgres, mysql or sqlite", dialect)
	}
	tables, err := watchedTables(dialect, triggers)
	if err != nil {
		return "", err
	}
	statements := []string{string(table)}
	for _, t := range tables {
		statements = append(statements, t.install())
	}
	return strings.Join(statements, "\n"), nil
}
