package follow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// LookupSQL returns the query of a route that has steps. It reads the changed rows from $1, a jsonb
// array with the texts of each one's Inputs.
func (r Route) LookupSQL() string {
	inputs := r.Inputs()
	text := func(ref Ref) string {
		if ref.Step == 0 {
			return fmt.Sprintf("(input.texts ->> %d)", slices.Index(inputs, ref.Column))
		}
		return keyform.PostgresSQL(fmt.Sprintf("step%d.%s", ref.Step, sqltext.Name(ref.Column)))
	}
	var terms []string
	for _, part := range r.Template() {
		if part.Name == "" {
			terms = append(terms, sqltext.Text(part.Text))
		} else {
			terms = append(terms, text(r.Holes[part.Name]))
		}
	}

	clauses := []string{"select distinct " + strings.Join(terms, " || "), "from jsonb_array_elements($1) as input (texts)"}
	for i, step := range r.Steps {
		var links []string
		for _, link := range step.On {
			from := fmt.Sprintf("step%d.%s", i, sqltext.Name(link.From))
			if i == 0 {
				from = text(Ref{Column: link.From}) + "::" + link.Type
			}
			links = append(links, fmt.Sprintf("step%d.%s %s %s", i+1, sqltext.Name(link.Column), link.Operator, from))
		}
		clauses = append(clauses, fmt.Sprintf("join %s as step%d on %s", step.Table.Quoted(), i+1, strings.Join(links, " and ")))
	}
	return strings.Join(clauses, "\n")
}

// Describe says in words how a changed row reaches its keys.
func (r Rule) Describe() string {
	if r.Reach == All {
		return "all keys: " + r.Why
	}
	var through []string
	for _, step := range r.Steps {
		through = append(through, step.Table.String())
	}
	parts := r.Template()
	text, _ := parts.Fill(func(name string) (string, error) { return "{" + r.Holes[name].Column + "}", nil })
	switch {
	case len(parts) == 0:
		return "the aggregate has one key"
	case through != nil && r.Reach == Key:
		return "looked up through " + strings.Join(through, ", ")
	case through != nil:
		return fmt.Sprintf("the %s %s is looked up through %s", r.Reach, text, strings.Join(through, ", "))
	case len(parts) == 1:
		text = r.Holes[parts[0].Name].Column
	}
	return fmt.Sprintf("the %s is %s", r.Reach, text)
}
