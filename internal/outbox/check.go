package outbox

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
)

const remedy = "run what `settle outbox sql` prints"

// Check reports each of the table and the triggers that is missing or out of date.
func Check(ctx context.Context, db *database.DB, triggers []Trigger) error {
	tables, err := watchedTables(db.Dialect, triggers)
	if err != nil {
		return err
	}
	if err := db.PingContext(ctx); err != nil {
		return err
	}
	faults := []error{checkTable(ctx, db)}
	for _, t := range tables {
		faults = append(faults, t.check(ctx, db))
	}
	return errors.Join(faults...)
}

func checkTable(ctx context.Context, db *database.DB) error {
	if _, err := db.ExecContext(ctx, "select 1 from settle_outbox limit 0"); err != nil {
		return fmt.Errorf("the table settle_outbox is missing or cannot be read (%w); %s", err, remedy)
	}
	if _, err := db.ExecContext(ctx, "select "+rowColumns+", created_at from settle_outbox limit 0"); err != nil {
		return fmt.Errorf("the table settle_outbox is out of date (%w); add the columns that `settle outbox sql` prints", err)
	}
	return nil
}

func (t *watchedTable) check(ctx context.Context, db *database.DB) error {
	// The catalogue needs no right to read the table itself.
	var exists bool
	if err := db.QueryRowContext(ctx, "select to_regclass($1) is not null", t.name).Scan(&exists); err != nil {
		return err
	}
	if !exists {
		return fmt.Errorf("the table %s does not exist; names are taken as written, letter case included", t.name)
	}
	for _, column := range t.columns {
		err := db.QueryRowContext(ctx, `select exists (select from pg_attribute
			where attrelid = to_regclass($1) and attname = (parse_ident($2))[1] and not attisdropped)`, t.name, column).Scan(&exists)
		if err != nil {
			return err
		}
		if !exists {
			return fmt.Errorf("the table %s has no column %s, which its trigger reads", t.name, column)
		}
	}
	// pg_trigger.tgtype has a bit for each of these.
	const forEachRow, onInsert, onDelete, onUpdate, onTruncate = 1, 4, 8, 16, 32
	if err := t.checkTrigger(ctx, db, rowTrigger, forEachRow|onInsert|onDelete|onUpdate); err != nil {
		return err
	}
	return t.checkTrigger(ctx, db, truncateTrigger, onTruncate)
}

func (t *watchedTable) checkTrigger(ctx context.Context, db *database.DB, name string, wantType int) error {
	var (
		source      string
		triggerType int
		enabled     bool
	)
	err := db.QueryRowContext(ctx, `select prosrc, tgtype, tgenabled in ('O', 'A')
		from pg_trigger join pg_proc on pg_proc.oid = tgfoid
		where tgrelid = to_regclass($1) and tgname = $2`, t.name, name).Scan(&source, &triggerType, &enabled)
	var state string
	switch {
	case errors.Is(err, sql.ErrNoRows):
		state = "missing"
	case err != nil:
		return err
	// By words: an editor or a migration tool may have changed the line ends and the indentation.
	case triggerType != wantType || !slices.Equal(strings.Fields(source), strings.Fields(t.body())):
		state = "out of date"
	case !enabled:
		state = "disabled"
	default:
		return nil
	}
	return fmt.Errorf("the trigger %s on %s is %s; %s", name, t.name, state, remedy)
}
