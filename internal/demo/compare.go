package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// A Comparison sets an aggregate's stored value against a direct query.
type Comparison struct {
	Aggregate  string `json:"aggregate"`
	Rows       int    `json:"rows"`
	Difference string `json:"difference,omitempty"` // the first, if there is any
}

type row = map[string]any

// finish ends the contest, lets the workers do what they still owe, and compares.
// It sends no event, and stops the workers before it reads: no rebuild can mend
// a value for the sake of the check.
func (d *Demo) finish(ctx context.Context) ([]Comparison, error) {
	d.Contest.end()
	if err := d.AwaitRest(ctx); err != nil {
		return nil, err
	}
	d.fleet.stop()

	var comparisons []Comparison
	for _, a := range aggregates {
		direct, err := d.Contest.query(ctx, a.query)
		if err != nil {
			return nil, fmt.Errorf("querying %s: %w", a.name, err)
		}
		comparisons = append(comparisons, Comparison{a.name, len(direct), d.difference(ctx, a.name, direct)})
	}
	return comparisons, nil
}

// AwaitRest waits until no event and no rebuild is outstanding. It only looks.
func (d *Demo) AwaitRest(ctx context.Context) error {
	return await(ctx, "the last rebuilds", func() (bool, error) {
		for _, a := range aggregates {
			stats, err := queue.Of(d.store, a.name).Stats(ctx)
			if err != nil || stats.Backlog+stats.Pending+stats.Running > 0 {
				return false, err
			}
		}
		return true, nil
	})
}

func (d *Demo) difference(ctx context.Context, aggregate string, direct []row) string {
	// Unlike a client's Get, this asks for no rebuild on a miss.
	value, err := values.Get(ctx, d.store, aggregate, "")
	if err == nil && value == nil {
		return "no stored value"
	}
	var stored []row
	if err == nil {
		err = json.Unmarshal(value.Data, &stored)
	}
	if err != nil {
		return fmt.Sprintf("the stored value cannot be read: %v", err)
	}
	if len(stored) != len(direct) {
		return fmt.Sprintf("the stored value has %d rows, and the query %d", len(stored), len(direct))
	}
	for i := range direct {
		if !reflect.DeepEqual(stored[i], direct[i]) {
			return fmt.Sprintf("row %d is stored as %v, and the query gives %v", i+1, stored[i], direct[i])
		}
	}
	return ""
}

// query runs a query with no part of Settle in between. Its rows come back
// through JSON, so that numbers have the same type as in a stored value.
func (c *Contest) query(ctx context.Context, query string) ([]row, error) {
	rows, err := c.db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var result []row
	for rows.Next() {
		r, cells := row{}, make([]any, len(columns))
		for i, column := range columns {
			cells[i] = new(any)
			r[column] = cells[i]
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		result = append(result, r)
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	data, err := json.Marshal(result)
	if err != nil {
		return nil, err
	}
	var decoded []row
	err = json.Unmarshal(data, &decoded)
	return decoded, err
}
