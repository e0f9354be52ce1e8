package database

import (
	"context"
	"encoding/json"

	"github.com/settle/settle/internal/database/sqltext"
)

// WithNumbers returns a query in which an argument that spells a number also equals a computed one.
func WithNumbers(ctx context.Context, session Querier, query *sqltext.SQLiteQuery) (string, error) {
	tables, _ := json.Marshal(query.Tables) //nolint:errchkjson // texts always encode
	// A virtual table's hidden column, as in FTS5's docs = $1, is a parameter and compares nothing.
	typed, err := Column[string](ctx, session, `select lower(c.name) from json_each(?) t, pragma_table_xinfo(t.value) c
		group by 1 having min(lower(c.type) not in ('', 'any', 'blob') or c.hidden = 1)`, string(tables))
	return query.WithNumbers(typed), err
}
