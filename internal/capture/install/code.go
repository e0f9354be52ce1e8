package install

import (
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
	"github.com/settle/settle/internal/store"
)

// What followed code will read is not known when the triggers are written. So those of each watched table report
// the columns by which it is likely to be read, as the arguments of a lookup that the relay does itself.

// Code is an aggregate whose code reports its statements.
type Code struct {
	Aggregate string
	Accept    []string
	Refreshes bool
}

// A Report is what the rows of one such lookup have.
type Report struct {
	Table   follow.Table
	Columns []string
	Watched map[follow.Table][]string // all that is reported to the same aggregate
}

// Reports are by aggregate, and by the name of the lookup.
type Reports map[string]map[string]Report

func reportName(rule follow.Rule) string {
	return "settle_rows_" + store.Digest([]any{rule.Table, rule.Reported})
}

func reportingRule(aggregate string, rule follow.Rule) trigger.Rule {
	lookup := &template.Lookup{ID: reportName(rule)}
	for _, column := range rule.Reported {
		lookup.Args = append(lookup.Args, template.Template{{Name: column}})
	}
	return trigger.Rule{Target: template.Target{Aggregate: aggregate, Lookup: lookup}, Columns: rule.Reported, AnyUpdate: true, Tested: len(lookup.Args)}
}

func reportedBy(rules []follow.Rule) map[follow.Table][]string {
	reported := map[follow.Table][]string{}
	for _, rule := range rules {
		if rule.Reach == follow.Rows {
			reported[rule.Table] = rule.Reported
		}
	}
	return reported
}

func (b ruleBook) reports() Reports {
	reports := Reports{}
	for aggregate, rules := range b {
		watched := reportedBy(rules)
		reports[aggregate] = map[string]Report{}
		for _, rule := range rules {
			if rule.Reach == follow.Rows {
				reports[aggregate][reportName(rule)] = Report{rule.Table, rule.Reported, watched}
			}
		}
	}
	return reports
}

// watchedTablesSQL takes a list of names, or none for all tables on the search path; and whether they must be in the log. Its
// columns are those of an index that finds equal values, or of a foreign key. A table with none has one row with an empty name.
var watchedTablesSQL = `select nspname, relname, coalesce(attname, ''), coalesce(` + database.TypeNameSQL("atttypid") + `, '')
	from pg_class c join pg_namespace n on n.oid = relnamespace
	left join pg_attribute on attrelid = c.oid and attgenerated = '' and attnum in (
		select unnest(indkey[0:indnkeyatts - 1]) from pg_index join pg_class i on i.oid = indexrelid join pg_am am on am.oid = i.relam
			where indrelid = c.oid and amname in ('btree', 'hash')
		union select unnest(conkey) from pg_constraint where conrelid = c.oid and contype = 'f')
	where relkind in ('r', 'p') and case when cardinality($1::text[]) > 0 then c.oid in (select to_regclass(name) from unnest($1::text[]) as name)
		else nspname = any (current_schemas(false)) and not relispartition and relname !~ '^settle_(outbox|lookups|fleet|needs|rules)$'
			and (relpersistence = 'p' or relpersistence = 'u' and not $2)
			and not exists (select from pg_depend where classid = 'pg_class'::regclass and objid = c.oid and deptype = 'e') end
	order by 1, 2, attnum`

// watchedRules returns a rule for each table that followed code may read, and those of the listed ones that are no table.
func (s Spec) watchedRules(ctx context.Context, db *database.DB) (rules []follow.Rule, missing []string, err error) {
	const mostReported = 32
	names := []string{}
	for _, listed := range s.CodeTables {
		schema, name, err := sqltext.SplitTable(listed)
		if err != nil {
			return nil, nil, err
		}
		names = append(names, sqltext.Name(schema, name))
	}
	type column struct {
		table          follow.Table
		name, typeName string
	}
	columns, err := database.Collect(ctx, db, func(c *column) []any { return []any{&c.table.Schema, &c.table.Name, &c.name, &c.typeName} }, watchedTablesSQL, names, s.FromLog)
	if err != nil {
		return nil, nil, err
	}
	for i, c := range columns {
		if i == 0 || columns[i-1].table != c.table {
			rules = append(rules, follow.Rule{Table: c.table, AnyUpdate: true, Route: follow.Route{Reach: follow.Rows}})
		}
		if rule := &rules[len(rules)-1]; keyform.KindIn(db, c.typeName) != keyform.Unknown && len(rule.Reported) < mostReported {
			rule.Reported = append(rule.Reported, c.name)
		}
	}
	missing, err = database.Column[string](ctx, db,
		"select name from unnest($1::text[]) as name where not exists (select from pg_class where oid = to_regclass(name) and relkind in ('r', 'p'))", names)
	return rules, missing, err
}

func noSuchTable(name string) string {
	return fmt.Sprintf("the database's tables lists %s, which is no table; names are taken as written, letter case included", name)
}

// SiteOf returns the Site that an installation would give the code now.
func (s Spec) SiteOf(ctx context.Context, db *database.DB, code Code) (reads.Site, error) {
	rules, _, err := s.watchedRules(ctx, db)
	if err != nil {
		return reads.Site{}, err
	}
	return siteOf(ctx, db, code, rules)
}

func siteOf(ctx context.Context, db *database.DB, code Code, rules []follow.Rule) (site reads.Site, err error) {
	site = reads.Site{Reported: reportedBy(rules), Accept: code.Accept, Refreshes: code.Refreshes}
	err = db.QueryRowContext(ctx, "select current_database()").Scan(&site.Database)
	return site, err
}

// inspectCode goes by what is installed. A new table or index is no gap: only the values that read an unwatched table are unproved.
func (in *Inspector) inspectCode(ctx context.Context, f *Findings, installed ruleBook) error {
	if len(in.spec.Code) == 0 {
		return nil
	}
	wanted, missing, err := in.spec.watchedRules(ctx, in.db)
	if err != nil {
		return err
	}
	for _, name := range missing {
		f.Warnings = append(f.Warnings, noSuchTable(name))
	}
	var published []string
	if in.spec.FromLog {
		if published, err = wal.PublishedRoots(ctx, in.db); err != nil {
			return err
		}
	}
	for _, code := range in.spec.Code {
		var rules []follow.Rule
		for _, rule := range wanted {
			i := slices.IndexFunc(installed[code.Aggregate], func(other follow.Rule) bool { return other.Reach == follow.Rows && other.Table == rule.Table })
			switch {
			case slices.Contains(published, rule.Table.Quoted()):
				rules = append(rules, rule)
			case i >= 0 && !in.spec.FromLog:
				rules = append(rules, installed[code.Aggregate][i])
			default:
				f.Warnings = append(f.Warnings, fmt.Sprintf("%s is not watched yet, so values of %s that read it are unproved; %s", rule.Table, code.Aggregate, trigger.Remedy))
			}
		}
		if rules == nil {
			f.addGap([]string{code.Aggregate}, "no table is watched for %s; %s", code.Aggregate, trigger.Remedy)
		}
		if f.Sites[code.Aggregate], err = siteOf(ctx, in.db, code, rules); err != nil {
			return err
		}
		f.derived[code.Aggregate] = rules
		in.formsOf(f, code.Aggregate)
	}
	return nil
}
