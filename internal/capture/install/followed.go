package install

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A ruleBook has the rules of each followed aggregate, as settle_rules does.
type ruleBook map[string][]follow.Rule

// targetOf returns the target that text stands for.
func targetOf(aggregate string, reach follow.Reach, text template.Template) template.Target {
	target := template.Target{Aggregate: aggregate, All: reach == follow.All}
	switch reach {
	case follow.Key:
		target.Key = text
	case follow.Prefix:
		target.Prefix = text
	case follow.Tag:
		target.Tag = text
	case follow.All, follow.Rows:
	}
	return target
}

const lookupPrefix = "settle_lookup_"

// derivedLookup matches the name of a function that does a rule's lookup. It ends in what its texts are.
var derivedLookup = regexp.MustCompile(`^` + lookupPrefix + `[0-9a-f]{16}_(key|prefix|tag)$`)

// DerivedTarget returns the target of a followed query's lookup, if id is one.
func DerivedTarget(aggregate, id string) (target template.Target, isDerived bool) {
	name := derivedLookup.FindStringSubmatch(id)
	if name == nil {
		return target, false
	}
	return targetOf(aggregate, follow.Reach(name[1]), template.Template{{Name: template.KeyName}}), true
}

func lookupName(route follow.Route) string {
	reach, identity := route.Reach, route.LookupSQL()
	if reach == follow.All { // it finds the empty prefix, or nothing
		reach = follow.Prefix
	}
	if route.Test != nil {
		identity += route.Digest()
	}
	return fmt.Sprintf("%s%.8x_%s", lookupPrefix, sha256.Sum256([]byte(identity)), reach)
}

// triggerRuleOf returns what a trigger must do for a rule.
func triggerRuleOf(aggregate string, rule follow.Rule) trigger.Rule {
	if rule.Reach == follow.Rows {
		return reportingRule(aggregate, rule)
	}
	text := rule.Template()
	for i, part := range text {
		text[i].Name = rule.Holes[part.Name].Column
	}
	made := trigger.Rule{
		Target: targetOf(aggregate, rule.Reach, text), Columns: rule.Columns, AnyUpdate: rule.AnyUpdate, Filter: rule.Filter, Computed: rule.Computed,
	}
	if !rule.HasLookup() {
		return made
	}
	args := rule.Inputs()
	if rule.Test != nil {
		args, made.Tested = append(args, rule.Test.Columns...), len(rule.Test.Columns)
	}
	made.Target.All, made.Target.Lookup = false, &template.Lookup{ID: lookupName(rule.Route)}
	for _, column := range args {
		made.Target.Lookup.Args = append(made.Target.Lookup.Args, template.Template{{Name: column}})
	}
	return made
}

// A Tested is a route that has a Test, and the query that it is of.
type Tested struct {
	follow.Route
	Query follow.Query
}

// tables gathers the rules by table, in a fixed order.
func (b ruleBook) tables() (tables []*trigger.Table) {
	for _, aggregate := range slices.Sorted(maps.Keys(b)) {
		for _, rule := range b[aggregate] {
			i := slices.IndexFunc(tables, func(t *trigger.Table) bool { return t.String() == rule.Table.Quoted() })
			if i < 0 {
				i, tables = len(tables), append(tables, &trigger.Table{Schema: rule.Table.Schema, Name: rule.Table.Name, IsFollowed: true})
			}
			tables[i].Rules = append(tables[i].Rules, triggerRuleOf(aggregate, rule))
			tables[i].NeedsEachKey = tables[i].NeedsEachKey || rule.NeedsEachKey
		}
	}
	slices.SortFunc(tables, func(a, b *trigger.Table) int { return cmp.Compare(a.String(), b.String()) })
	return tables
}

// lookups returns the routes that need one, by its function's name.
func (b ruleBook) lookups() map[string]follow.Route {
	routes := map[string]follow.Route{}
	for _, rules := range b {
		for _, rule := range rules {
			if rule.HasLookup() {
				routes[lookupName(rule.Route)] = rule.Route
			}
		}
	}
	return routes
}

func readRuleBook(ctx context.Context, db *database.DB) (book ruleBook, err error) {
	if exists, err := db.HasTable(ctx, "settle_rules"); !exists {
		return nil, err
	}
	var text string
	if err := db.QueryRowContext(ctx, "select coalesce(jsonb_object_agg(aggregate, rules), '{}')::text from settle_rules").Scan(&text); err != nil {
		return nil, err
	}
	err = json.Unmarshal([]byte(text), &book)
	return book, err
}

// deriveAll fails unless every query can be followed. It also returns the role that connected.
func deriveAll(ctx context.Context, db *database.DB, spec Spec) (book ruleBook, role string, warnings []string, err error) {
	var faults []error
	book, role = ruleBook{}, db.User
	for _, q := range spec.Followed {
		d, err := follow.Derive(ctx, db.DB, q)
		if err != nil {
			faults = append(faults, fmt.Errorf("aggregates.%s.sql: %w", q.Aggregate, err))
			continue
		}
		for _, refusal := range d.Refusals {
			faults = append(faults, errors.New(cannotFollow(q, refusal)))
		}
		book[q.Aggregate], role, warnings = d.Rules, d.Role, append(warnings, warningsOf(q, d)...)
	}
	if len(spec.Code) > 0 {
		rules, missing, err := spec.watchedRules(ctx, db)
		faults = append(faults, cmp.Or(err, db.QueryRowContext(ctx, "select session_user::text").Scan(&role)))
		for _, name := range missing {
			faults = append(faults, errors.New(noSuchTable(name)))
		}
		for _, code := range spec.Code {
			book[code.Aggregate] = append([]follow.Rule{}, rules...)
		}
	}
	return book, role, warnings, errors.Join(faults...)
}

func cannotFollow(q follow.Query, refusal string) string {
	return fmt.Sprintf("aggregates.%s.sql cannot be followed: %s", q.Aggregate, refusal)
}

func warningsOf(q follow.Query, d *follow.Derivation) (warnings []string) {
	for _, warning := range d.Warnings {
		warnings = append(warnings, fmt.Sprintf("aggregates.%s.sql: %s", q.Aggregate, warning))
	}
	for _, index := range d.MissingIndexes() {
		warnings = append(warnings, fmt.Sprintf("aggregates.%s.sql: a lookup lacks an index: %s", q.Aggregate, index))
	}
	return warnings
}

func lookupBody(route follow.Route) string { return Limited(route.LookupSQL()) }

// Limited ends a lookup's query once it has found too much.
func Limited(query string) string { return fmt.Sprintf("\n%s\nlimit %d\n", query, lookup.MostKeys+1) }

// missingLookups lists those whose functions the session cannot call.
func missingLookups(ctx context.Context, db *database.DB, routes map[string]follow.Route) ([]string, error) {
	return database.Column[string](ctx, db,
		"select name from unnest($1::text[]) name where not coalesce(has_function_privilege(to_regproc(name), 'execute'), false) order by 1",
		slices.Collect(maps.Keys(routes)))
}

// lookupSQL gives the function a body that is mere text, so that it keeps no migration from dropping a column.
func lookupSQL(name string, route follow.Route, role string) string {
	body := sqltext.Code("lookup", lookupBody(route))
	return fmt.Sprintf(`-- It runs as its owner, since row security would hide the rows from one who does not know the key yet.
create or replace function %[1]s(jsonb) returns setof text language sql stable security definer
set row_security = off set search_path = pg_catalog, pg_temp %[4]s
as %[2]s;
revoke all on function %[1]s(jsonb) from public;
grant execute on function %[1]s(jsonb) to %[3]s;
`, name, body, role, database.FunctionSettings())
}
