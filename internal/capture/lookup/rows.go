package lookup

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
)

// layoutOf returns the target with a hole for the one column, if it names none, and the place of each hole's column.
func layoutOf(target template.Target, columns []*sql.ColumnType) (template.Target, map[string]int, error) {
	if len(target.Text()) == 0 {
		if len(columns) != 1 {
			return target, nil, fmt.Errorf(`it returns %d columns; select one, or name them in the target, as in key: "{org}/{id}"`, len(columns))
		}
		target.Key = template.Template{{Name: template.KeyName}}
		return target, map[string]int{template.KeyName: 0}, nil
	}
	places := map[string]int{}
	for _, name := range target.Text().Names() {
		places[name] = slices.IndexFunc(columns, func(c *sql.ColumnType) bool { return strings.EqualFold(c.Name(), name) })
		if places[name] < 0 && name == template.KeyName && len(columns) == 1 {
			places[name] = 0
		}
		if places[name] < 0 {
			return target, nil, fmt.Errorf("it returns no column %q, which the target names", name)
		}
	}
	return target, places, nil
}

func invalidationsOf(dialect database.Dialect, rows *sql.Rows, target template.Target) (found []event.Invalidation, err error) {
	columns, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	target, places, err := layoutOf(target, columns)
	if err != nil {
		return nil, err
	}
	cells, into := make([]any, len(columns)), make([]any, len(columns))
	for i := range cells {
		into[i] = &cells[i]
	}
	types := typesOf(dialect, columns)
	for count := 1; rows.Next(); count++ {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		inv, err := target.Fill(func(name string) (string, error) {
			if cell := cells[places[name]]; cell != nil {
				return types[places[name]].Text(cell), nil
			}
			return "", errNull
		})
		switch {
		case count > MostKeys || err == nil && inv.All:
			return []event.Invalidation{target.Everything()}, nil
		case errors.Is(err, errNull): // which equals no key
		case err != nil:
			return nil, fmt.Errorf("it found a row that cannot be a key: %w", err)
		default:
			found = append(found, inv)
		}
	}
	return found, nil
}

var errNull = errors.New("NULL")

func typesOf(dialect database.Dialect, columns []*sql.ColumnType) []keyform.Type {
	types := make([]keyform.Type, len(columns))
	for i, column := range columns {
		types[i] = keyform.TypeOf(dialect, column.DatabaseTypeName())
	}
	return types
}

// Try runs a target's lookup with NULL for each argument, and returns the form of what it finds.
func (f *Finder) Try(ctx context.Context, target template.Target) (form keyform.Form, err error) {
	spec := target.Lookup.Spec.Lookup
	db, err := f.databaseOf(spec)
	if err != nil {
		return form, err
	}
	query, args, err := repeat(db.Dialect, spec.Query, []Args{make(Args, len(spec.Args))})
	if err != nil {
		return form, err
	}
	var columns []*sql.ColumnType
	err = withRows(ctx, db, statement{text: "select * from (" + query + ") as tried limit 0", args: args}, func(rows *sql.Rows) (err error) {
		columns, err = rows.ColumnTypes()
		return err
	})
	if err != nil {
		return form, err
	}
	target, places, err := layoutOf(target, columns)
	if err != nil {
		return form, err
	}
	kinds := map[string]keyform.Kind{}
	for hole, place := range places {
		if kinds[hole], err = kindOf(ctx, db, columns[place].DatabaseTypeName()); err != nil {
			return form, err
		}
	}
	return keyform.NewForm(target, func(hole string) keyform.Kind { return kinds[hole] }), nil
}

func kindOf(ctx context.Context, db *database.DB, typeName string) (kind keyform.Kind, err error) {
	// For a type that it does not know, such as an enum, pgx gives the OID.
	if isOID := strings.Trim(typeName, "0123456789") == ""; isOID && db.Dialect == database.Postgres {
		err = db.QueryRowContext(ctx, "select "+database.TypeNameSQL("$1::text::oid"), typeName).Scan(&typeName)
	}
	kind = keyform.KindIn(db, typeName)
	if db.Dialect == database.SQLite && kind == keyform.Exact { // it does not tell a column's collation, nor its table
		var hasLooseText bool
		err = db.QueryRowContext(ctx, "select count(*) > 0 from sqlite_master where sql like '%nocase%' or sql like '%rtrim%'").Scan(&hasLooseText)
		if hasLooseText {
			kind = keyform.Folded
		}
	}
	return kind, err
}

// Keys yields the one column of a query's rows, spelled as keys. It leaves out NULL.
func Keys(ctx context.Context, db *database.DB, query string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := withKeyRows(ctx, db, statement{text: query}, func(rows *sql.Rows) error {
			columns, err := rows.ColumnTypes()
			if err != nil || len(columns) != 1 {
				return cmp.Or(err, fmt.Errorf("the query returns %d columns; select only the key", len(columns)))
			}
			keyType := typesOf(db.Dialect, columns)[0]
			for rows.Next() {
				var cell any
				if err := rows.Scan(&cell); err != nil {
					return err
				}
				if cell != nil && !yield(keyType.Text(cell), nil) {
					return errUnwanted
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errUnwanted) {
			yield("", err)
		}
	}
}

var errUnwanted = errors.New("no more keys are wanted")
