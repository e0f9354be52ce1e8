package daemon

import (
	"context"
	"fmt"

	"github.com/settle/settle/config"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/parts"
)

// InstallSQL returns the script that `settle outbox sql` prints for the file's database of that name: the
// outbox's tables, its triggers, and all that followed queries need. The script is safe to run twice.
// InstallSQL itself changes nothing.
func InstallSQL(ctx context.Context, file *config.File, database string) (script string, warnings []string, err error) {
	databases, err := parts.Open(file)
	if err != nil {
		return "", nil, err
	}
	defer databases.Close()
	db := databases.Primaries[database]
	if db == nil {
		return "", nil, fmt.Errorf("%w: the file has no database %q", event.ErrInvalid, database)
	}
	spec, hasOutbox, err := parts.OutboxSpec(file, database)
	if err != nil {
		return "", nil, err
	}
	script, warnings, err = install.SQL(ctx, db, spec)
	if !hasOutbox {
		warnings = append(warnings, fmt.Sprintf("nothing will relay these rows until settle.yaml has outbox: [{database: %s}]", database))
	}
	return script, warnings, err
}
