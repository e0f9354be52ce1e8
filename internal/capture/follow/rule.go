package follow

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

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
	Rows   Reach = "rows" // it has none: the relay gets the row's Reported columns, for followed code
)

// A Rule takes a table's changed rows to keys. It is stored in the database as JSON.
type Rule struct {
	Table Table `json:"table"`
	// An UPDATE counts if it changes one of Columns, or with AnyUpdate always.
	Columns   []string `json:"columns"`
	AnyUpdate bool     `json:"any_update,omitempty"`
	// Filter leaves out the rows of which it is not true.
	Filter sqltext.RowSQL `json:"filter,omitempty"`
	// NeedsEachKey forbids a trigger to invalidate all in place of very many keys.
	NeedsEachKey bool `json:"needs_each_key,omitempty"`
	Route
	Reported []string `json:"reported,omitempty"`
	Why      string   `json:"-"` // it reaches all
	Advice   string   `json:"-"` // on what may help then
}

// A Route is how a row becomes a key, a prefix or a tag.
type Route struct {
	Reach Reach          `json:"reach"`
	Text  string         `json:"text,omitempty"` // a template
	Holes map[string]Ref `json:"holes,omitempty"`
	Steps []Step         `json:"steps,omitempty"` // of its lookup, if it needs one
	Test  *Test          `json:"test,omitempty"`
	// Computed lists those of the columns in Holes and Steps that are a sqltext.RowSQL, and no name.
	Computed []string `json:"computed,omitempty"`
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
	Table  Table          `json:"table"`
	On     []Link         `json:"on"`
	Filter sqltext.RowSQL `json:"filter,omitempty"`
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

// Digest is the same for routes that take a row to the same keys.
func (r Route) Digest() string {
	text, _ := json.Marshal(r) //nolint:errchkjson // texts and numbers always encode
	return fmt.Sprintf("%.8x", sha256.Sum256(text))
}

// Covers reports whether r invalidates all that other would.
func (r Rule) Covers(other Rule) bool {
	lacksColumn := slices.ContainsFunc(other.Columns, func(column string) bool { return !slices.Contains(r.Columns, column) })
	seesUpdates := r.AnyUpdate || !other.AnyUpdate && !lacksColumn
	seesRows := r.Table == other.Table && (r.Filter == "" || r.Filter == other.Filter)
	namesKeys := r.NeedsEachKey || !other.NeedsEachKey
	return seesRows && seesUpdates && namesKeys && (r.Reach == All && !r.HasLookup() || r.Digest() == other.Digest())
}

// addRules makes a rule of each scan's paths. Those that differ only in their columns and filters become one.
func (d *Derivation) addRules(q Query, scans []*scan, keys keyLayout) {
	findPaths(scans, keys)
	places, filters := map[string]int{}, map[int][]string{}
	for _, s := range scans {
		for _, p := range s.paths {
			rule := Rule{Table: s.relation.Table, Route: d.routeOf(q, p, keys), NeedsEachKey: q.NeedsEachKey}
			id := rule.Table.Quoted() + rule.Digest()
			if _, exists := places[id]; !exists {
				places[id], d.Rules = len(d.Rules), append(d.Rules, rule)
			}
			i := places[id]
			merged := &d.Rules[i]
			for column := range s.reads {
				merged.Columns = append(merged.Columns, column.name)
			}
			merged.Columns = slices.Compact(slices.Sorted(slices.Values(merged.Columns)))
			merged.AnyUpdate, filters[i] = merged.AnyUpdate || s.readsWholeRow, append(filters[i], string(p.filter()))
			if rule.Reach == All && !rule.HasLookup() && merged.Why == "" {
				merged.Why, merged.Advice = s.whyUntied()
			}
		}
	}
	for i, alternatives := range filters {
		if !slices.Contains(alternatives, "") {
			d.Rules[i].Filter = sqltext.RowSQL(strings.Join(slices.Compact(slices.Sorted(slices.Values(alternatives))), " or "))
		}
	}
	slices.SortStableFunc(d.Rules, func(a, b Rule) int {
		return cmp.Or(cmp.Compare(len(a.Steps), len(b.Steps)), cmp.Compare(a.Table.String(), b.Table.String()))
	})
}

func (d *Derivation) routeOf(q Query, p path, keys keyLayout) Route {
	reach, text := keys.target(p.refs())
	route := Route{Reach: reach, Text: text.String()}
	for name, place := range p.holes {
		// Also those that the text leaves out: the path has narrowed the rows by them.
		if kind := place.column.kind; kind != keyform.Exact && !slices.Contains(d.Compared[name], kind) {
			d.Compared[name] = append(d.Compared[name], kind)
		}
	}
	needsSteps := reach != Key && p.isRareAhead
	for _, name := range text.Names() {
		if route.Holes == nil {
			route.Holes = map[string]Ref{}
		}
		route.Holes[name], route.Computed = p.refs()[name], append(route.Computed, computedNames(p.holes[name].column)...)
		needsSteps = needsSteps || p.holes[name].step > 0
	}
	if needsSteps {
		route.Steps, route.Computed = p.steps, append(route.Computed, p.computed...)
	}
	if reach != Key && !q.HasDependents {
		route.Test = q.testOf(p, text)
	}
	route.Computed = slices.Compact(slices.Sorted(slices.Values(route.Computed)))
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
