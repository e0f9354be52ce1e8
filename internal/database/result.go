package database

import (
	"errors"
	"fmt"
	"slices"
)

// A Result is what an aggregate needs of its query's columns.
type Result struct {
	ByName   bool     // the value has each column under its name
	JSON     []string // these must be there, as must the next two if they are set
	Tags     string
	BatchKey string
}

// Check says why columns of these names will not do.
func (r Result) Check(columns []string) error {
	if len(columns) == 0 || len(columns) == 1 && r.Tags != "" && columns[0] == r.Tags {
		return errors.New("the statement returns no column; set its result to none")
	}
	for field, names := range map[string][]string{"json": r.JSON, "tags": {r.Tags}, "batch.key": {r.BatchKey}} {
		for _, name := range names {
			if name != "" && !slices.Contains(columns, name) {
				return fmt.Errorf("%s names the column %q, which the query does not return", field, name)
			}
		}
	}
	for i, name := range columns {
		if r.ByName && slices.Index(columns, name) != i {
			return fmt.Errorf("the query returns two columns named %q; rename one with AS", name)
		}
	}
	return nil
}
