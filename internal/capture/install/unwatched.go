package install

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
)

// Unwatched lists the tables that a query reads, and whose changes no trigger takes to its aggregate.
func Unwatched(ctx context.Context, db *database.DB, tables []*trigger.Table, q follow.Query) (unwatched []string, err error) {
	tables = slices.DeleteFunc(slices.Clone(tables), func(t *trigger.Table) bool {
		return !slices.Contains(t.Aggregates(), q.Aggregate) && !slices.Contains(t.Aggregates(), "")
	})
	read, err := tablesRead(ctx, db, q)
	for _, table := range read {
		isThis := func(t *trigger.Table) bool {
			if db.Dialect == database.Postgres {
				return t.Name == table.Name && cmp.Or(t.Schema, table.Schema) == table.Schema
			}
			return strings.EqualFold(t.Name, table.Name)
		}
		if name := strings.TrimPrefix(table.String(), "."); !slices.ContainsFunc(tables, isThis) && !slices.Contains(unwatched, name) {
			unwatched = append(unwatched, name)
		}
	}
	return unwatched, err
}

func tablesRead(ctx context.Context, db *database.DB, q follow.Query) (tables []follow.Table, err error) {
	if db.Dialect == database.Postgres {
		d, err := follow.Derive(ctx, db.DB, q)
		if err != nil {
			return nil, err
		}
		for _, rule := range d.Rules {
			tables = append(tables, rule.Table)
		}
		return tables, nil
	}

	// These tell no more than the text of their views, so the names are matched with the query's words.
	type relation struct {
		name string
		view sql.NullString
	}
	relations, err := database.Collect(ctx, db, func(r *relation) []any { return []any{&r.name, &r.view} }, map[database.Dialect]string{
		database.SQLite: "select name, case type when 'view' then sql end from sqlite_master where type in ('table', 'view')",
		database.MySQL: `select table_name, null from information_schema.tables where table_schema = database() and table_type <> 'VIEW'
			union all select table_name, view_definition from information_schema.views where table_schema = database()`,
	}[db.Dialect])
	for names := db.Dialect.Syntax().Sources(q.Text); len(names) > 0; names = names[1:] {
		i := slices.IndexFunc(relations, func(r relation) bool { return strings.EqualFold(r.name, names[0]) })
		if i < 0 {
			continue
		}
		if found := relations[i]; found.view.Valid {
			names = append(names, db.Dialect.Syntax().Sources(found.view.String)...)
		} else {
			tables = append(tables, follow.Table{Name: found.name})
		}
		relations = slices.Delete(relations, i, i+1)
	}
	return tables, err
}
