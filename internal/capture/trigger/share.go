package trigger

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/event"
)

// Rules that take a row to the same text share their work, and one row of the outbox. Its aggregate is then a list, as in ",a,b".
const (
	// ListMark comes before each name of such a list.
	ListMark = ","
	// LongestList is the most bytes that one has.
	LongestList = mostListed * (event.MaxAggregateLen + len(ListMark))

	mostListed = 32
)

// route is the same for rules that write the same text to the same place.
func (r Rule) route() string {
	if r.Target.Aggregate != "" { // which no list can hold
		r.Target.Aggregate = "any"
	}
	r.Filter = ""
	into, values := postgres.insertion(r, r.textIn("r"), "")
	return into + values
}

// work is the same for rules that also count the same rows and the same UPDATEs.
func (r Rule) work() string {
	if r.AnyUpdate {
		return r.route() + string(r.Filter)
	}
	return r.route() + string(r.Filter) + image("r", r)
}

// covers reports whether r invalidates all that other would.
func (r Rule) covers(other Rule) bool {
	lacksColumn := slices.ContainsFunc(other.Columns, func(column string) bool { return !slices.Contains(r.Columns, column) })
	seesRows := r.Filter == "" || r.Filter == other.Filter
	return r.Target.Aggregate == other.Target.Aggregate && r.route() == other.route() && seesRows && (r.AnyUpdate || !other.AnyUpdate && !lacksColumn)
}

// groupBy keeps the rules' order.
func groupBy(rules []Rule, name func(Rule) string) (groups [][]Rule) {
	places := map[string]int{}
	for _, rule := range rules {
		group := name(rule)
		if _, exists := places[group]; !exists {
			places[group], groups = len(groups), append(groups, nil)
		}
		groups[places[group]] = append(groups[places[group]], rule)
	}
	return groups
}

// Alike gathers the table's rules that any change gives the same texts.
func (t *Table) Alike() [][]Rule { return groupBy(t.Rules, Rule.work) }

// PostgresQuery returns the query for the texts that some rows give the rule.
func (r Rule) PostgresQuery(rows string) string {
	return fmt.Sprintf("select distinct filled from (select %s from %s as r) as found (filled) where filled is not null", r.textIn("r"), rows)
}

// sharedWrite returns the statement that writes one route's texts. Those of a rule are in the variable that found names.
func sharedWrite(rules []Rule, found func(Rule) string) string {
	var sources, areFound []string
	for _, alike := range groupBy(rules, Rule.work) {
		names := (&Table{Rules: alike}).Aggregates()
		sources = append(sources, fmt.Sprintf("select %s, unnest(%s)", postgres.literal(ListMark+strings.Join(names, ListMark)), found(alike[0])))
		areFound = append(areFound, found(alike[0])+" <> '{}'")
	}
	aggregate, rest := "names", ""
	if len(sources) > 1 {
		aggregate, rest = "string_agg(names, '')", "group by filled"
	}
	if names := (&Table{Rules: rules}).Aggregates(); len(names) == 1 {
		aggregate = postgres.literal(names[0])
	}
	into, values := postgres.insertionFor(aggregate, rules[0], "filled", "cause")
	return fmt.Sprintf("if %s then %s select %s from (%s) as found (names, filled) where filled is not null %s; end if;",
		strings.Join(areFound, " or "), into, values, strings.Join(sources, " union all "), rest)
}
