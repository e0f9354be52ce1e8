package handlers

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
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
	// key, and {name} for a named group of the key pattern. One that spells a
	// number equals that number, also where SQLite has computed it.
	Args []string
	// Result is [Rows] if empty.
	Result Shape
	// JSON names columns to embed although the database calls them text, as
	// SQLite and MariaDB do the result of json_object.
	JSON []string
	// Tags names a column with the row's [Result.Tags]: words with spaces between, or
	// an array. It is left out of the value.
	Tags string
	// Settings are PostgreSQL's, such as one that row security reads. Their values are
	// templates, as Args are. They are bound, and last only as long as the query.
	Settings map[string]string
	// Batch, if it has a Size, makes one query serve many keys.
	Batch SQLBatch
	// Connect, if set, supplies the connection of each query in db's place.
	Connect func(context.Context) (*sql.Conn, error)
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
	h := &sqlHandler{db: db, Query: query, settings: slices.Sorted(maps.Keys(query.Settings))}
	h.Result, h.JSON = cmp.Or(query.Result, Rows), slices.Clone(query.JSON)
	h.onSQLite = sync.OnceValue(func() *sqltext.SQLiteQuery { return sqltext.ParseSQLite(query.Text) })
	if h.Connect == nil {
		h.Connect = db.Conn
	}
	var faults []error
	if strings.TrimSpace(query.Text) == "" {
		faults = append(faults, errors.New("the query is empty"))
	}
	if !slices.Contains([]Shape{Rows, Row, Value, None}, h.Result) {
		faults = append(faults, fmt.Errorf("result is %q; write rows, row, value or none", h.Result))
	}
	parse := func(what, text string) template.Template {
		parsed, err := template.Parse(text)
		if err != nil {
			faults = append(faults, fmt.Errorf("%s: %w", what, err))
		}
		return parsed
	}
	for _, arg := range query.Args {
		h.args = append(h.args, parse(fmt.Sprintf("argument %q", arg), arg))
	}
	for _, name := range h.settings {
		h.values = append(h.values, parse("setting "+name, query.Settings[name]))
	}
	if err := errors.Join(append(faults, h.checkBatch())...); err != nil {
		return nil, err
	}
	if query.Batch.Size > 0 {
		return h.newBatch(), nil
	}
	return h, nil
}

type sqlHandler struct {
	Query
	db       *sql.DB
	args     []template.Template
	settings []string            // their names
	values   []template.Template // of the settings

	knownDialect atomic.Pointer[database.Dialect] // nil until the server has told it
	onSQLite     func() *sqltext.SQLiteQuery
}

// Database lets a worker share the connections fairly; see worker.Database.
func (h *sqlHandler) Database() *sql.DB { return h.db }

func (h *sqlHandler) Rebuild(ctx context.Context, req Request) (result Result, err error) {
	err = h.run(ctx, template.FromKey(req.Key, req.Groups), req.MaxSize, func(reader *rowReader) (err error) {
		result, err = reader.readOne()
		return err
	})
	result.Changed = h.Result == None
	return result, err
}

func fillEach(templates []template.Template, filler template.Filler) (filled []string, err error) {
	filled = make([]string, len(templates))
	for i, t := range templates {
		if filled[i], err = t.Fill(filler); err != nil {
			return nil, Permanent(err)
		}
	}
	return filled, nil
}

// run runs the query, and hands its rows to read unless the result is None.
func (h *sqlHandler) run(ctx context.Context, filler template.Filler, maxSize int, read func(*rowReader) error) error {
	texts, err := fillEach(h.args, filler)
	if err != nil {
		return err
	}
	args := make([]any, len(texts))
	for i, text := range texts {
		args[i] = text
	}
	return h.inSession(ctx, filler, func(s session) error {
		query, err := h.textFor(ctx, s, texts)
		if err != nil {
			return err
		}
		if h.Result == None {
			_, err := s.ExecContext(ctx, query, args...)
			return err
		}
		ctx, abandon := context.WithCancel(ctx)
		rows, err := s.QueryContext(ctx, query, args...)
		if err != nil {
			abandon()
			return err
		}
		defer rows.Close()
		defer abandon() // first, or Close would read all the rows that are left

		reader, err := newRowReader(ctx, rows, h.Query, maxSize)
		if err != nil {
			return err
		}
		return read(reader)
	})
}

func (h *sqlHandler) textFor(ctx context.Context, s session, args []string) (string, error) {
	mayBeNumber := func(arg string) bool { return strings.ContainsAny(arg, "0123456789") }
	if h.dialect() == database.SQLite && slices.ContainsFunc(args, mayBeNumber) && h.onSQLite().ComparesArguments() {
		return database.WithNumbers(ctx, s, h.onSQLite())
	}
	return h.Text, nil
}
