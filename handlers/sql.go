package handlers

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/template"
)

// A Shape says how a query's result becomes a value.
type Shape string

// The shapes. With Row and Value, no row means [ErrAbsent].
const (
	Rows  Shape = "rows"  // a JSON array with an object for each row
	Row   Shape = "row"   // the first row, as a JSON object
	Value Shape = "value" // the first row's first column, as it is
	None  Shape = "none"  // nothing; every run of the statement counts as a change
)

// A Query is the SQL that rebuilds a key.
type Query struct {
	// Text has the database's own placeholders: $1 on PostgreSQL and SQLite, ? on MySQL.
	Text string
	// Args are bound to the placeholders, as text. In each, {key} stands for the
	// key, and {name} for a named group of the key pattern.
	Args []string
	// Result is [Rows] if empty.
	Result Shape
	// JSON names columns to embed although the database calls them text, as
	// SQLite and MariaDB do the result of json_object.
	JSON []string
}

// SQL makes a [Handler] that runs a query. It does not use db until then.
//
// The JSON is the same on every database. Columns keep their order. Integers
// and decimals are exact numbers, without trailing zeros; NaN and infinities
// are strings. JSON columns are embedded. Times are RFC 3339 in UTC, dates are
// YYYY-MM-DD, and bytes are base64. Any other type, such as a PostgreSQL array,
// is a string in the database's own notation: select to_json of it instead.
//
// A [Value] is text/plain if it is text or a time, application/octet-stream if
// it is bytes, and otherwise (NULL too) application/json.
//
// MySQL's driver leaves a query running on the server when its context ends. Put
// max_execution_time (on MariaDB, max_statement_time) in db's DSN, so that the
// retries of a slow query do not pile up.
func SQL(db *sql.DB, query Query) (Handler, error) {
	h := &sqlHandler{db: db, text: query.Text, shape: cmp.Or(query.Result, Rows), json: slices.Clone(query.JSON)}
	var faults []error
	if strings.TrimSpace(query.Text) == "" {
		faults = append(faults, errors.New("the query is empty"))
	}
	if !slices.Contains([]Shape{Rows, Row, Value, None}, h.shape) {
		faults = append(faults, fmt.Errorf("result is %q; write rows, row, value or none", h.shape))
	}
	for _, arg := range query.Args {
		parsed, err := template.Parse(arg)
		if err != nil {
			faults = append(faults, fmt.Errorf("argument %q: %w", arg, err))
		}
		h.args = append(h.args, parsed)
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	return h, nil
}

type sqlHandler struct {
	db    *sql.DB
	text  string
	args  []template.Template
	shape Shape
	json  []string
}

func (h *sqlHandler) Rebuild(ctx context.Context, req Request) (Result, error) {
	args := make([]any, len(h.args))
	for i, arg := range h.args {
		var err error
		if args[i], err = arg.Fill(template.FromKey(req.Key, req.Groups)); err != nil {
			return Result{}, Permanent(err)
		}
	}
	if h.shape == None {
		if _, err := h.db.ExecContext(ctx, h.text, args...); err != nil {
			return Result{}, err
		}
		return Result{Changed: true}, nil
	}

	ctx, abandon := context.WithCancel(ctx)
	rows, err := h.db.QueryContext(ctx, h.text, args...)
	if err != nil {
		abandon()
		return Result{}, err
	}
	defer rows.Close()
	defer abandon() // first, or Close would read all the rows that are left

	reader, err := newRowReader(rows, h.json, req.MaxSize)
	if err != nil {
		return Result{}, err
	}
	if h.shape == Rows {
		return reader.all()
	}
	return reader.first(h.shape)
}
