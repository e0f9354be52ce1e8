package sqltext

import (
	"regexp"
	"slices"
	"strings"
)

// RowSQL is a PostgreSQL expression over one row, which it calls r. All its other names are quoted.
type RowSQL string

const rowName = "r"

// Column returns the RowSQL for one of the row's columns.
func Column(name string) RowSQL { return RowSQL(rowName + "." + Name(name)) }

func (t Token) isRow() bool { return t.Kind == Word && t.Text == rowName }

// Of returns the expression for a row of another name, in brackets.
func (e RowSQL) Of(row string) string {
	var text strings.Builder
	for _, token := range Postgres.Tokens(string(e)) {
		if token.isRow() {
			token.Text = row
		}
		text.WriteString(token.Text)
	}
	return "(" + text.String() + ")"
}

// Columns lists those that it reads, in order.
func (e RowSQL) Columns() (names []string) {
	tokens := Postgres.Tokens(string(e))
	for i, token := range tokens {
		if token.isRow() && i+2 < len(tokens) {
			names = append(names, tokens[i+2].Unquoted())
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

const quoted = `"(?:[^"]|"")*"`

// exactness matches what only PostgreSQL needs, and captures what stays of it. A literal is passed over whole.
var exactness = regexp.MustCompile(`('(?:[^']|'')*')|(?:::| collate )` + quoted + `\.` + quoted + `|operator\(` + quoted + `\.([^)]+)\)|` +
	`"pg_catalog"\.|\br\.|"([a-z_][a-z0-9_]*)"|(` + quoted + `)`)

// Plain returns the expression much as a person would write it.
func (e RowSQL) Plain() string { return exactness.ReplaceAllString(string(e), "$1$2$3$4") }
