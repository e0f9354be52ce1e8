package trigger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
)

// A plan is the triggers that one table needs on MySQL or SQLite, beside those that it has.
// Each is named for its text, so a new one is in place before the old one goes.
type plan struct {
	State
	table     *Table
	wanted    []namedTrigger
	installed map[string]string // the table that each is on, by its name
	script    func(*plan) string
}

type namedTrigger struct {
	name, on, when string
	definition     string // all that follows its name
}

func planFor(ctx context.Context, db *database.DB, t *Table) (*plan, error) {
	p := &plan{table: t, installed: map[string]string{}}
	if db.Dialect == database.MySQL {
		return p, p.fillForMySQL(ctx, db)
	}
	return p, p.fillForSQLite(ctx, db)
}

func (p *plan) prefix() string { return "settle_" + p.table.hash() + "_" }

// want takes the table's name as it is, and then quoted.
func (p *plan) want(when, on, quoted, body string) {
	definition := fmt.Sprintf("%s on %s for each row\nbegin\n%send", when, quoted, body)
	p.wanted = append(p.wanted, namedTrigger{name: p.prefix() + shortHash(definition), on: on, when: when, definition: definition})
}

// readInstalled takes a query for the name, the table and some version of each trigger whose name begins with its argument.
func (p *plan) readInstalled(ctx context.Context, db *database.DB, query string) error {
	type trigger struct{ name, on, version string }
	found, err := database.Collect(ctx, db, func(t *trigger) []any { return []any{&t.name, &t.on, &t.version} }, query, p.prefix())
	for _, t := range found {
		p.installed[t.name], p.SchemaHash = t.on, shortHash(p.SchemaHash+t.name+t.version)
	}
	return err
}

// unwanted lists the table's triggers of an earlier installation.
func (p *plan) unwanted() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p.installed)), func(name string) bool {
		return slices.ContainsFunc(p.wanted, func(t namedTrigger) bool { return t.name == name && strings.EqualFold(t.on, p.installed[name]) })
	})
}

// names lists the wanted triggers for SQL.
func (p *plan) names() string {
	var names []string
	for _, t := range p.wanted {
		names = append(names, "'"+t.name+"'")
	}
	return strings.Join(names, ", ")
}

func (p *plan) compare() State {
	for _, t := range p.wanted {
		if !strings.EqualFold(p.installed[t.name], t.on) {
			p.addGap("the trigger %s on %q, for %s, is missing or out of date; %s", t.when, t.on, p.table, Remedy)
			break
		}
	}
	return p.State
}

// A change is a kind of statement, with the rows that its trigger has.
type change struct {
	name string
	rows []string
}

var changes = []change{{"insert", []string{"new"}}, {"update", []string{"old", "new"}}, {"delete", []string{"old"}}}

// foldCase adds each column under the name that the rules have for it, since these databases ignore its case.
func foldCase[V any](t *Table, byColumn map[string]V) {
	for _, written := range t.columns() {
		for name, value := range maps.Clone(byColumn) {
			if strings.EqualFold(name, written) {
				byColumn[written] = value
			}
		}
	}
}
