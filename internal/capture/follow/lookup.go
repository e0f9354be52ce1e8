package follow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// HasLookup reports whether the relay has work to do between the row and its keys.
func (r Route) HasLookup() bool { return len(r.Steps) > 0 || r.Test != nil }

// LookupSQL returns the query of a route that has a lookup. It reads the changed rows from $1, a jsonb
// array with the texts of each one's Inputs.
func (r Route) LookupSQL() string { return r.lookupSQL(r.textSQL()) }

func (r Route) lookupSQL(selected string) string {
	clauses := []string{"select distinct " + selected, "from jsonb_array_elements($1) as input (texts)"}
	for i, step := range r.Steps {
		var conditions []string
		for _, link := range step.On {
			from := r.cellSQL(Ref{Step: i, Column: link.From})
			if i == 0 {
				from += "::" + link.Type
			}
			conditions = append(conditions, fmt.Sprintf("%s %s %s", r.cellSQL(Ref{Step: i + 1, Column: link.Column}), link.Operator, from))
		}
		if step.Filter != "" {
			conditions = append(conditions, step.Filter.Of(stepName(i+1)))
		}
		clauses = append(clauses, fmt.Sprintf("join %s as %s on %s", step.Table.Quoted(), stepName(i+1), strings.Join(conditions, " and ")))
	}
	return strings.Join(clauses, "\n")
}

func stepName(step int) string { return fmt.Sprint("step", step) }

// cellSQL gives a cell of the changed row as text.
func (r Route) cellSQL(ref Ref) string {
	switch {
	case ref.Step == 0:
		return fmt.Sprintf("(input.texts ->> %d)", slices.Index(r.Inputs(), ref.Column))
	case slices.Contains(r.Computed, ref.Column):
		return sqltext.RowSQL(ref.Column).Of(stepName(ref.Step))
	}
	return stepName(ref.Step) + "." + sqltext.Name(ref.Column)
}

func (r Route) textSQL() string {
	var terms []string
	for _, part := range r.Template() {
		switch ref := r.Holes[part.Name]; {
		case part.Name == "":
			terms = append(terms, sqltext.Text(part.Text))
		case ref.Step == 0:
			terms = append(terms, r.cellSQL(ref))
		default:
			terms = append(terms, keyform.PostgresSQL(r.cellSQL(ref)))
		}
	}
	if terms == nil {
		return "''::text" // the prefix of all keys
	}
	return strings.Join(terms, " || ")
}
