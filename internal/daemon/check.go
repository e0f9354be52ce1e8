package daemon

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/outbox"
)

const checkTimeout = 10 * time.Second

// CheckDatabase connects to one of file's databases, has it parse the queries
// that use it, and compares its outbox with the file's. It runs no query of the file.
func CheckDatabase(ctx context.Context, file *config.File, spec config.Database) (faults []error) {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	db, err := database.Open(string(spec.URL), 1)
	if err == nil {
		defer db.Close()
		err = db.PingContext(ctx)
	}
	if err != nil {
		return []error{fmt.Errorf("databases.%s: %w", spec.Name, err)}
	}
	for _, a := range file.Aggregates {
		if a.SQL != nil && a.SQL.Database == spec.Name {
			if err := checkQuery(ctx, db, a.SQL); err != nil {
				faults = append(faults, fmt.Errorf("aggregates.%s.sql: %w", a.Name, err))
			}
		}
	}
	if box, ok := outboxOf(file, spec.Name); ok {
		if err := outbox.Check(ctx, db, Triggers(box)); err != nil {
			faults = append(faults, fmt.Errorf("outbox of %s: %w", spec.Name, err))
		}
	}
	return faults
}

func checkQuery(ctx context.Context, db *database.DB, q *config.SQL) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// Only the driver's own statement tells how many placeholders it has.
	return conn.Raw(func(raw any) error {
		preparer, ok := raw.(driver.ConnPrepareContext)
		if !ok {
			return nil
		}
		stmt, err := preparer.PrepareContext(ctx, q.Query)
		if err != nil {
			return err
		}
		defer stmt.Close()
		if want := stmt.NumInput(); want >= 0 && want != len(q.Args) {
			return fmt.Errorf("the query takes %d args, but %d are given", want, len(q.Args))
		}
		return nil
	})
}

func outboxOf(file *config.File, database string) (config.Outbox, bool) {
	for _, box := range file.Outboxes {
		if box.Database == database {
			return box, true
		}
	}
	return config.Outbox{}, false
}

// Triggers returns box's triggers as the package outbox takes them.
func Triggers(box config.Outbox) (triggers []outbox.Trigger) {
	for _, t := range box.Triggers {
		triggers = append(triggers, outbox.Trigger(t))
	}
	return triggers
}
