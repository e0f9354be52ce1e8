package handlers

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

const (
	contentJSON  = "application/json"
	contentText  = "text/plain; charset=utf-8"
	contentBytes = "application/octet-stream"
)

// spareRows is how many rows are read past the one that is wanted. To abandon a
// result costs its connection, which is dearer than a few rows.
const spareRows = 1000

// A rowReader turns a query's rows into a value, one row at a time.
type rowReader struct {
	rows    *sql.Rows
	columns []column
	cells   []any // the current row
	targets []any // pointers to cells
	maxSize int
}

func newRowReader(rows *sql.Rows, jsonColumns []string, maxSize int) (*rowReader, error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	if len(types) == 0 {
		return nil, Permanent(errors.New("the statement returns no column; set its result to none"))
	}
	r := &rowReader{rows: rows, cells: make([]any, len(types)), maxSize: maxSize}
	for i, t := range types {
		r.columns = append(r.columns, newColumn(t, slices.Contains(jsonColumns, t.Name())))
		r.targets = append(r.targets, &r.cells[i])
	}
	for _, name := range jsonColumns {
		if r.find(name) < 0 {
			return nil, Permanent(fmt.Errorf("json names the column %q, which the query does not return", name))
		}
	}
	return r, nil
}

func (r *rowReader) find(name string) int {
	return slices.IndexFunc(r.columns, func(c column) bool { return c.name == name })
}

func (r *rowReader) checkNames() error {
	for i, c := range r.columns {
		if r.find(c.name) != i {
			return Permanent(fmt.Errorf("the query returns two columns named %q; rename one with AS", c.name))
		}
	}
	return nil
}

func (r *rowReader) all() (Result, error) {
	if err := r.checkNames(); err != nil {
		return Result{}, err
	}
	data := []byte{'['}
	for r.rows.Next() {
		if len(data) > 1 {
			data = append(data, ',')
		}
		var err error
		if data, err = r.appendObject(data); err != nil {
			return Result{}, err
		}
	}
	data = append(data, ']')
	if err := cmp.Or(r.rows.Err(), checkSize(len(data), r.maxSize)); err != nil {
		return Result{}, err
	}
	return Result{Data: data, ContentType: contentJSON}, nil
}

func (r *rowReader) first(shape Shape) (Result, error) {
	read := r.value
	if shape == Row {
		if err := r.checkNames(); err != nil {
			return Result{}, err
		}
		read = r.object
	}
	if !r.rows.Next() {
		return Result{}, cmp.Or(r.rows.Err(), ErrAbsent)
	}
	result, err := read()
	if err != nil {
		return Result{}, err
	}
	for range spareRows {
		if !r.rows.Next() {
			break
		}
	}
	if err := cmp.Or(r.rows.Err(), checkSize(len(result.Data), r.maxSize)); err != nil {
		return Result{}, err
	}
	return result, nil
}

func (r *rowReader) value() (Result, error) {
	if err := r.rows.Scan(r.targets...); err != nil {
		return Result{}, err
	}
	c, err := r.columns[0].read(r.cells[0])
	return Result{Data: c.data, ContentType: c.contentType}, err
}

func (r *rowReader) object() (Result, error) {
	data, err := r.appendObject(nil)
	return Result{Data: data, ContentType: contentJSON}, err
}

func (r *rowReader) appendObject(data []byte) ([]byte, error) {
	if err := r.rows.Scan(r.targets...); err != nil {
		return nil, err
	}
	opener := byte('{')
	for i, column := range r.columns {
		c, err := column.read(r.cells[i])
		// Before it is encoded, which can only make it longer.
		if err = cmp.Or(err, checkSize(len(data)+len(c.data), r.maxSize)); err != nil {
			return nil, err
		}
		data = c.appendJSON(append(append(data, opener), column.label...))
		opener = ','
	}
	return append(data, '}'), nil
}

// checkSize fails for good: to read as much again would only end the same way.
func checkSize(size, limit int) error {
	if limit > 0 && size > limit {
		return Permanent(fmt.Errorf("the value is larger than the limit of %d bytes; make it smaller, or raise max_size", limit))
	}
	return nil
}
