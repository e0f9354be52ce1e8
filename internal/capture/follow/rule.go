package follow

import (
	"cmp"
	"maps"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// MostSteps bounds a lookup, and so the rounds that a barrier must take. A longer path gives all.
const MostSteps = 8

// A Reach says what a Rule's text is.
type Reach string

// The reaches.
const (
	Key    Reach = "key"
	Prefix Reach = "prefix"
	Tag    Reach = "tag"
	All    Reach = "all"
)

// A Rule takes a table's changed rows to keys. It is stored in the database as JSON.
type Rule struct {
	Table Table `json:"table"`
	// An UPDATE counts if it changes one of Columns, or with AnyUpdate always.
	Columns   []string `json:"columns"`
	AnyUpdate bool     `json:"any_update,omitempty"`
	Route
	Why string `json:"-"` // it reaches all
}

// A Route is how a row becomes a key, a prefix or a tag.
type Route struct {
	Reach Reach          `json:"reach"`
	Text  string         `json:"text,omitempty"` // a template
	Holes map[string]Ref `json:"holes,omitempty"`
	Steps []Step         `json:"steps,omitempty"` // of its lookup, if it needs one
}

// A Table is named in full.
type Table struct {
	Schema string `json:"schema"`
	Name   string `json:"name"`
}

// Quoted returns the name for SQL.
func (t Table) Quoted() string { return sqltext.Name(t.Schema, t.Name) }

func (t Table) String() string {
	if t.Schema == "public" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// A Ref is a column of the changed row, or of the row that a lookup has found at a step.
type Ref struct {
	Step   int    `json:"step,omitempty"` // from 1
	Column string `json:"column"`
}

// A Step finds the rows of a table that join those of the step before.
type Step struct {
	Table Table  `json:"table"`
	On    []Link `json:"on"`
}

// A Link is one equality of a Step.
type Link struct {
	Column   string `json:"column"`
	Operator string `json:"operator"` // as SQL
	From     string `json:"from"`     // a column of the row before
	Type     string `json:"type"`     // of that, as SQL
}

// Template returns the parsed Text.
func (r Route) Template() template.Template {
	parsed, _ := template.Parse(r.Text) // it was made from one
	return parsed
}

// Inputs lists the columns of the changed row that the route needs.
func (r Route) Inputs() (columns []string) {
	for _, ref := range r.Holes {
		if ref.Step == 0 {
			columns = append(columns, ref.Column)
		}
	}
	if len(r.Steps) > 0 {
		for _, link := range r.Steps[0].On {
			columns = append(columns, link.From)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(columns)))
}

func (r Route) equals(other Route) bool {
	sameStep := func(a, b Step) bool { return a.Table == b.Table && slices.Equal(a.On, b.On) }
	return r.Reach == other.Reach && r.Text == other.Text && maps.Equal(r.Holes, other.Holes) && slices.EqualFunc(r.Steps, other.Steps, sameStep)
}

// Covers reports whether r invalidates all that other would.
func (r Rule) Covers(other Rule) bool {
	lacksColumn := slices.ContainsFunc(other.Columns, func(column string) bool { return !slices.Contains(r.Columns, column) })
	seesUpdates := r.AnyUpdate || !other.AnyUpdate && !lacksColumn
	return r.Table == other.Table && seesUpdates && (r.Reach == All || r.equals(other.Route))
}

// addRules makes a rule of each scan's paths. Those that differ only in their columns become one.
func (d *Derivation) addRules(scans []*scan, keys keyLayout) {
	findPaths(scans, keys)
	for _, s := range scans {
		for _, p := range s.paths {
			rule := Rule{Table: s.relation.Table, Route: d.routeOf(p, keys)}
			i := slices.IndexFunc(d.Rules, func(other Rule) bool { return other.Table == rule.Table && other.equals(rule.Route) })
			if i < 0 {
				i, d.Rules = len(d.Rules), append(d.Rules, rule)
			}
			merged := &d.Rules[i]
			for column := range s.reads {
				merged.Columns = append(merged.Columns, column.name)
			}
			merged.Columns = slices.Compact(slices.Sorted(slices.Values(merged.Columns)))
			if merged.AnyUpdate = merged.AnyUpdate || s.readsWholeRow; rule.Reach == All {
				merged.Why = cmp.Or(merged.Why, s.whyUntied())
			}
		}
	}
	slices.SortStableFunc(d.Rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(len(a.Steps), len(b.Steps)), cmp.Compare(a.Table.String(), b.Table.String()))
	})
}

func (d *Derivation) routeOf(p path, keys keyLayout) Route {
	reach, text := keys.target(p.refs())
	route := Route{Reach: reach, Text: text.String()}
	for name, place := range p.holes {
		// Also those that the text leaves out: the path has narrowed the rows by them.
		if kind := place.column.kind; kind != keyform.Exact && !slices.Contains(d.Compared[name], kind) {
			d.Compared[name] = append(d.Compared[name], kind)
		}
	}
	for _, name := range text.Names() {
		if route.Holes == nil {
			route.Holes = map[string]Ref{}
		}
		if route.Holes[name] = p.refs()[name]; route.Holes[name].Step > 0 {
			route.Steps = p.steps
		}
	}
	return route
}

// admitAnyText lifts the spelling rules of a part that meets a number only as in id::text = $1.
// No other spelling can match that, so any text is a proper key.
func (d *Derivation) admitAnyText(isParsed map[string]bool) {
	for name, kinds := range d.Compared {
		if !isParsed[name] {
			d.Compared[name] = slices.DeleteFunc(kinds, func(kind keyform.Kind) bool { return kind == keyform.Integer || kind == keyform.UUID })
		}
	}
}
