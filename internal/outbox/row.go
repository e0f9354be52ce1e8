package outbox

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
)

// rowColumns reads each text to just past the longest that is valid, so that a
// batch is small whatever its rows hold.
var rowColumns = fmt.Sprintf(`id, substr(coalesce(aggregate, ''), 1, %[1]d),
	substr(coalesce(event_key, ''), 1, %[1]d), substr(event_prefix, 1, %[1]d), event_all, event_now,
	substr(coalesce(reason, ''), 1, %[2]d), substr(coalesce(traceparent, ''), 1, %[2]d)`, event.MaxKeyLen+1, event.MaxReasonLen)

// A row is one row of the outbox.
type row struct {
	id    int64
	inv   event.Invalidation
	fault error // why it can never be valid
}

// readRows runs a query for rowColumns, and returns the rows oldest first.
func readRows(ctx context.Context, query func(context.Context, string, ...any) (*sql.Rows, error), statement string) ([]row, error) {
	result, err := query(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	var (
		rows     []row
		r        row
		prefix   sql.NullString
		all, now flag
		targets  = []any{&r.id, &r.inv.Aggregate, &r.inv.Key, &prefix, &all, &now, &r.inv.Reason, &r.inv.TraceParent}
	)
	for result.Next() {
		if err := result.Scan(targets...); err != nil {
			return nil, err
		}
		// Every key begins with the empty prefix.
		r.inv.All = all.set || prefix.Valid && prefix.String == "" && r.inv.Key == ""
		r.inv.Prefix, r.inv.Now = prefix.String, now.set
		r.fault = cmp.Or(all.check("event_all"), now.check("event_now"), validate(r.inv))
		if rows = append(rows, r); len(rows) == batchSize/50 {
			rows = slices.Grow(rows, batchSize) // a backlog: spare the copying
		}
	}
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	return rows, result.Err()
}

func validate(inv event.Invalidation) error {
	if max(len(inv.Aggregate), len(inv.Key), len(inv.Prefix)) > event.MaxKeyLen {
		// Validate would report the length at which rowColumns cut it.
		return fmt.Errorf("too long: the limit is %d bytes for event_key and event_prefix, and %d for aggregate",
			event.MaxKeyLen, event.MaxAggregateLen)
	}
	return inv.Validate()
}

// A flag scans a boolean column without failing the batch: SQLite and MySQL let anything into one.
type flag struct {
	set bool
	err error
}

func (f *flag) Scan(value any) error {
	var b sql.NullBool
	f.err = b.Scan(value)
	f.set = b.Bool
	return nil
}

func (f *flag) check(column string) error {
	if f.err != nil {
		return fmt.Errorf("%s is neither true nor false", column)
	}
	return nil
}

// String shows the row to someone who reads the rejected stream.
func (r row) String() string {
	data, _ := json.Marshal(struct {
		ID int64 `json:"id"`
		event.Invalidation
	}{r.id, r.inv})
	return string(data)
}
