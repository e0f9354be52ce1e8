package main

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/ops"
)

// A table is rows of cells, each made safe for a terminal.
type table [][]string

func newTable(headings ...string) table { return table{headings} }

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = text.Printable(fmt.Sprint(cell))
	}
	*t = append(*t, row)
}

// String aligns the columns.
func (t table) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		_, _ = fmt.Fprintln(w, strings.Join(row, "\t"))
	}
	_ = w.Flush()
	return out.String()
}

// keyCell quotes a key that could not be seen otherwise.
func keyCell(key string) string {
	if key == "" || strings.TrimSpace(key) != key {
		return fmt.Sprintf("%q", key)
	}
	return key
}

func waitCell(d time.Duration) string {
	if d <= 0 {
		return "-"
	}
	return ops.Brief(d)
}
