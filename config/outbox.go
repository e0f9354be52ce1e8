package config

import "slices"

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

// withFollowed adds an outbox for each database that has none, and on which a query or code is followed.
func withFollowed(outboxes []Outbox, aggregates []Aggregate) []Outbox {
	for _, a := range aggregates {
		var followed string
		if a.Code != nil {
			followed = a.Code.Database
		} else if a.SQL != nil && a.SQL.Follow {
			followed = a.SQL.Database
		}
		if followed != "" && !slices.ContainsFunc(outboxes, func(box Outbox) bool { return box.Database == followed }) {
			outboxes = append(outboxes, Outbox{Database: followed, IsImplied: true})
		}
	}
	return outboxes
}
