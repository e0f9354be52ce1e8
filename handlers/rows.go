package handlers

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
	"sync"

	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/database"
)

const (
	contentJSON  = "application/json"
	contentText  = "text/plain; charset=utf-8"
	contentBytes = "application/octet-stream"
)

// spareRows is how many rows are read past the one that is wanted. To abandon a
// result costs its connection, which is dearer than a few rows.
const spareRows = 1000

// A rowReader turns a query's rows into values, one row at a time.
type rowReader struct {
	rows    *sql.Rows
	result  Shape
	columns []column
	tags    int   // the index of the column that has them, or -1
	cells   []any // the current row
	targets []any // pointers to cells
	size    int   // of all values so far
	maxSize int
	reserve func() error // room for values of maxSize
}

// A draft is a value that is being put together from its rows.
type draft struct {
	Result
	rows int
}

func newRowReader(ctx context.Context, rows *sql.Rows, query Query, maxSize int) (*rowReader, error) {
	types, err := rows.ColumnTypes()
	if err != nil {
		return nil, err
	}
	r := &rowReader{rows: rows, result: query.Result, tags: -1, cells: make([]any, len(types)), maxSize: maxSize}
	r.reserve = sync.OnceValue(func() error { return budget.Reserve(ctx, maxSize) })
	names := make([]string, len(types))
	for i, t := range types {
		names[i] = t.Name()
		r.columns = append(r.columns, newColumn(t, slices.Contains(query.JSON, t.Name())))
		r.targets = append(r.targets, &r.cells[i])
		if query.Tags != "" && t.Name() == query.Tags {
			r.tags = i
		}
	}
	needed := database.Result{ByName: query.Result != Value, JSON: query.JSON, Tags: query.Tags, BatchKey: query.Batch.Key}
	if err := needed.Check(names); err != nil {
		return nil, Permanent(err)
	}
	return r, nil
}

func (r *rowReader) find(name string) int {
	return slices.IndexFunc(r.columns, func(c column) bool { return c.name == name })
}

// readOne makes one value of all the rows.
func (r *rowReader) readOne() (Result, error) {
	var d draft
	for (r.result == Rows || d.rows <= spareRows) && r.rows.Next() {
		if err := r.rows.Scan(r.targets...); err != nil {
			return Result{}, err
		}
		if err := r.add(&d); err != nil {
			return Result{}, err
		}
	}
	if err := r.rows.Err(); err != nil {
		return Result{}, err
	}
	return r.finish(&d)
}

// add adds the current row to a draft.
func (r *rowReader) add(d *draft) (err error) {
	d.rows++
	if d.rows > 1 && r.result != Rows {
		return nil
	}
	others := r.size - len(d.Data)
	switch {
	case r.result == Value:
		d.Data, d.ContentType, err = r.firstCell(others)
	case r.result == Row:
		d.Data, err = r.appendObject(nil, others)
	case d.rows == 1:
		d.Data, err = r.appendObject([]byte{'['}, others)
	default:
		d.Data, err = r.appendObject(append(d.Data, ','), others)
	}
	r.size = others + len(d.Data)
	if err != nil || r.tags < 0 {
		return err
	}
	return r.addTags(d)
}

func (r *rowReader) finish(d *draft) (Result, error) {
	switch {
	case r.result == Rows && d.rows == 0:
		d.Data = []byte("[]")
	case r.result == Rows:
		d.Data = append(d.Data, ']')
	case d.rows == 0:
		return Result{}, ErrAbsent
	}
	if err := checkSize(len(d.Data), r.maxSize); err != nil {
		return Result{}, err
	}
	d.ContentType = cmp.Or(d.ContentType, contentJSON)
	return d.Result, nil
}

func (r *rowReader) firstCell(others int) (data []byte, contentType string, err error) {
	first := 0
	if r.tags == 0 {
		first = 1
	}
	c, err := r.columns[first].read(r.cells[first])
	return c.data, c.contentType, cmp.Or(err, r.makeRoom(others+len(c.data)))
}

// appendObject takes the size of the other values that the query has made.
func (r *rowReader) appendObject(data []byte, others int) ([]byte, error) {
	opener := byte('{')
	for i, column := range r.columns {
		if i == r.tags {
			continue
		}
		c, err := column.read(r.cells[i])
		// Before it is encoded, which can only make it longer.
		if err = cmp.Or(err, r.makeRoom(others+len(data)+len(c.data))); err != nil {
			return nil, err
		}
		data = c.appendJSON(append(append(data, opener), column.label...))
		opener = ','
	}
	return append(data, '}'), nil
}

// makeRoom comes before a value grows to that size.
func (r *rowReader) makeRoom(size int) error {
	if err := checkSize(size, r.maxSize); err != nil || size <= budget.Free {
		return err
	}
	return r.reserve()
}

// checkSize fails for good: to read as much again would only end the same way.
func checkSize(size, limit int) error {
	if limit > 0 && size > limit {
		return Permanent(fmt.Errorf("the value is larger than the limit of %d bytes; make it smaller, or raise max_size", limit))
	}
	return nil
}
