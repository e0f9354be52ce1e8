package config

import "github.com/settle/settle/internal/database"

func readOutboxes(n node) []Outbox {
	lines := map[string]int{}
	return list(n, func(n node) Outbox {
		o := n.object()
		defer o.close()
		name, triggers := o.field("database"), o.field("triggers")
		box := Outbox{Database: readDatabaseName(name), Triggers: list(triggers, readTrigger)}

		if first, repeated := lines[box.Database]; repeated {
			name.faultf("already has an outbox, on line %d; put all its triggers there", first)
		}
		lines[box.Database] = n.line
		dialect, err := database.DialectOf(string(n.r.databases[box.Database].URL))
		if err == nil && dialect != database.Postgres && len(box.Triggers) > 0 {
			triggers.faultf("Settle writes triggers only for PostgreSQL; on this database, let the app insert into settle_outbox")
		}
		return box
	})
}

func readTrigger(n node) Trigger {
	o := n.object()
	defer o.close()
	return Trigger{
		Table:      o.field("table").required().nonEmpty(),
		Columns:    list(o.field("columns"), node.nonEmpty),
		Invalidate: readInvalidate(o.field("invalidate")),
	}
}
