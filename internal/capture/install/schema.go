package install

import (
	"context"
	"embed"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
)

//go:embed sql
var scripts embed.FS

func script(name string) string {
	text, _ := scripts.ReadFile("sql/" + name + ".sql")
	return string(text)
}

// TableSQL returns the script that creates settle_outbox alone.
func TableSQL(dialect database.Dialect) (string, error) {
	if !slices.Contains([]database.Dialect{database.Postgres, database.MySQL, database.SQLite}, dialect) {
		return "", fmt.Errorf("no outbox for the dialect %q; write postgres, mysql or sqlite", dialect)
	}
	return script(string(dialect)) + grantsSQL(dialect, ""), nil
}

// SQL returns a script that installs all that spec needs, and that can be run twice. On PostgreSQL it also
// removes what neither spec nor a running relay needs.
func SQL(ctx context.Context, db *database.DB, spec Spec) (text string, warnings []string, err error) {
	text = script(string(db.Dialect))
	if db.Dialect != database.Postgres {
		if found, err := columnsOf(ctx, db, OutboxTable); err == nil && !slices.Contains(found, "event_tag") {
			text += addTagColumn + ";\n"
		}
	}
	if spec.needsLookupsTable() {
		text += "\n" + script(string(db.Dialect)+"_lookups")
	}
	var rest string
	if db.Dialect == database.Postgres {
		rest, warnings, err = postgresSQL(ctx, db, spec)
	} else {
		rest, err = trigger.Script(ctx, db, spec.Tables)
	}
	return text + rest, warnings, err
}

// OutboxColumns reads each text to just past the longest that is valid, so that a batch is small whatever its rows hold.
var OutboxColumns = fmt.Sprintf(`id, substr(coalesce(aggregate, ''), 1, %[4]d),
	substr(coalesce(event_key, ''), 1, %[1]d), substr(event_prefix, 1, %[1]d), event_all, event_now,
	substr(coalesce(reason, ''), 1, %[2]d), substr(coalesce(traceparent, ''), 1, %[2]d), substr(event_tag, 1, %[3]d)`,
	event.MaxKeyLen+1, event.MaxReasonLen, event.MaxTagLen+1, trigger.LongestList+1)

const addTagColumn = "alter table settle_outbox add column event_tag text"

func columnsOf(ctx context.Context, on database.Querier, table string) ([]string, error) {
	return database.ColumnNames(ctx, on, "select * from "+table+" limit 0")
}
