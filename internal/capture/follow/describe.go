package follow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// Describe says in words how a changed row reaches its keys.
func (r Rule) Describe() string {
	words := r.describeRoute()
	if r.Test != nil {
		words += "; of those, the stored keys for which " + r.Test.SQL.Plain()
	}
	if r.Filter != "" {
		words = fmt.Sprintf("if %s, %s", r.Filter.Plain(), words)
	}
	return words
}

func (r Rule) describeRoute() string {
	var tables []string
	for _, step := range r.Steps {
		if step.Filter == "" {
			tables = append(tables, step.Table.String())
		} else {
			tables = append(tables, fmt.Sprintf("%s (where %s)", step.Table, step.Filter.Plain()))
		}
	}
	through, parts := strings.Join(tables, ", "), r.Template()
	text, _ := parts.Fill(func(name string) (string, error) { return "{" + r.plain(r.Holes[name].Column) + "}", nil })
	switch {
	case r.Reach == All && through != "":
		return "all keys, if it joins " + through
	case r.Reach == All && r.Test != nil:
		return "all keys"
	case r.Reach == All:
		return "all keys: " + r.Why
	case len(parts) == 0:
		return "the aggregate has one key"
	case through != "" && r.Reach == Key:
		return "looked up through " + through
	case through != "":
		return fmt.Sprintf("the %s %s is looked up through %s", r.Reach, text, through)
	case len(parts) == 1:
		text = r.plain(r.Holes[parts[0].Name].Column)
	}
	return fmt.Sprintf("the %s is %s", r.Reach, text)
}

func (r Route) plain(column string) string {
	if slices.Contains(r.Computed, column) {
		return sqltext.RowSQL(column).Plain()
	}
	return column
}

// whyUntied says why a scan reaches all keys, and what may help.
func (s *scan) whyUntied() (why, advice string) {
	if s.unreported != "" {
		return fmt.Sprintf("%s has no index, so its values are not reported; add one, and run `settle install`", s.unreported), ""
	}
	if s.behind != "" {
		return "no condition reaches it past " + s.behind, "compare it with the key inside that part of the query"
	}
	for _, c := range s.conditions {
		switch {
		case c.filter != nil:
		case c.anyOf != nil:
			return "a branch of an OR or a UNION does not lead to the key", "move what all keys share to an aggregate of its own"
		case c.equals.scan != nil:
			return fmt.Sprintf("it joins %s, which does not lead to the key", c.equals.scan.relation.Table), "tie that table to the key first"
		case c.column.kind == keyform.Unknown:
			return fmt.Sprintf("equal values of the type of %s may be written differently", c.column.asFormula().sql.Plain()), "key it by text, an integer or a UUID"
		}
	}
	return "no equality on a plain column ties it to the key", "compare a column, or an immutable expression of one, with an argument; or set cooldown or dormant_after"
}
