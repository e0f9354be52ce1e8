package relay

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
)

// A row is one row of either table.
type row struct {
	id    int64
	inv   event.Invalidation
	fault error // why it can never be valid

	lookup, args string // of settle_lookups, whose inv is all
}

// isNoKey reports whether the row's text is too long for a key, or is not UTF-8.
func (r row) isNoKey() bool { return event.CheckKey(r.inv.Key+r.inv.Prefix+r.inv.Tag) != nil }

// A rowSource is one of the tables.
type rowSource interface {
	name() string
	// read runs the statement for some of its columns, and returns the rows oldest first.
	read(ctx context.Context, tx *sql.Tx, statement func(columns string) string) ([]row, error)
}

type outboxRows struct{}

func (outboxRows) name() string { return install.OutboxTable }

func (outboxRows) read(ctx context.Context, tx *sql.Tx, statement func(columns string) string) ([]row, error) {
	rows, err := readOutbox(ctx, tx, statement(install.OutboxColumns))
	return oldestFirst(rows), err
}

func oldestFirst(rows []row) []row {
	slices.SortFunc(rows, func(a, b row) int { return cmp.Compare(a.id, b.id) })
	return rows
}

func readOutbox(ctx context.Context, tx *sql.Tx, statement string) ([]row, error) {
	result, err := tx.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer result.Close()
	var (
		rows        []row
		r           row
		prefix, tag sql.NullString
		all, now    flag
		targets     = []any{&r.id, &r.inv.Aggregate, &r.inv.Key, &prefix, &all, &now, &r.inv.Reason, &r.inv.TraceParent, &tag}
	)
	for result.Next() {
		if err := result.Scan(targets...); err != nil {
			return nil, err
		}
		// Every key begins with the empty prefix.
		r.inv.All = all.set || prefix.Valid && prefix.String == "" && r.inv.Key == ""
		r.inv.Prefix, r.inv.Now, r.inv.Tag = prefix.String, now.set, tag.String
		r.fault = cmp.Or(all.check("event_all"), now.check("event_now"))
		if isAllOfTagged := r.inv.Aggregate == "" && all.set && tag.Valid && tag.String == ""; !isAllOfTagged && !r.isShared() {
			r.fault = cmp.Or(r.fault, validate(r.inv))
		}
		rows = append(rows, r)
		if len(rows) == batchSize/50 {
			rows = slices.Grow(rows, batchSize) // a backlog: spare the copying
		}
	}
	return rows, result.Err()
}

type lookupRows struct{}

func (lookupRows) name() string { return install.LookupsTable }

func (lookupRows) read(ctx context.Context, tx *sql.Tx, statement func(columns string) string) ([]row, error) {
	const longestArgs = 8 << 10 // longer ones are cut, cannot be read, and so become all
	columns := fmt.Sprintf("id, substr(aggregate, 1, %d), substr(lookup, 1, %[2]d), substr(args, 1, %[3]d), substr(coalesce(reason, ''), 1, %[2]d)",
		trigger.LongestList+1, event.MaxReasonLen, longestArgs)
	rows, err := database.Collect(ctx, tx, func(r *row) []any { return []any{&r.id, &r.inv.Aggregate, &r.lookup, &r.args, &r.inv.Reason} }, statement(columns))
	for i := range rows {
		rows[i].inv.All = true
		if rows[i].inv.Aggregate != "" && !rows[i].isShared() {
			rows[i].fault = event.CheckAggregate(rows[i].inv.Aggregate)
		}
	}
	return oldestFirst(rows), err
}

func validate(inv event.Invalidation) error {
	if max(len(inv.Aggregate), len(inv.Key), len(inv.Prefix)) > event.MaxKeyLen {
		// Validate would report the length at which outboxColumns cut it.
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
		ID int64 `json:"id,omitempty"`
		event.Invalidation
	}{r.id, r.inv})
	return string(data)
}
