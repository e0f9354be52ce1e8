// Package trigger writes the triggers that turn a table's changes into outbox rows, and
// finds the ways in which changes can pass them by.
package trigger

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A Spec is an entry of "triggers" in settle.yaml. Names are taken as they are
// written, letter case included.
type Spec struct {
	Table      string         // TABLE or SCHEMA.TABLE
	Columns    []string       // if any, an UPDATE counts only if it changes one of these or a target's
	Invalidate []event.Target // {name} is a column of the changed row
}

// A Table is one that is watched, with all that its changes invalidate.
type Table struct {
	Schema, Name string
	Rules        []Rule
	IsFollowed   bool // its rules were derived; those by hand have triggers of their own
	// NeedsEachKey lifts MostTexts, where keys may lead to side effects: an invalidation of all has those only for stored keys.
	// A listed table always does, since the processes that share its triggers need not know their aggregates.
	NeedsEachKey bool

	specs []Spec
}

// A Rule is one target of a Table. Its holes are columns.
type Rule struct {
	Target template.Target
	// An UPDATE counts if it changes one of Columns, or with AnyUpdate always.
	Columns   []string
	AnyUpdate bool

	// The rest is for a followed query, and so for PostgreSQL alone.
	Filter   sqltext.RowSQL // leaves out the rows of which it is not true
	Computed []string       // the holes that are a sqltext.RowSQL, and no column
	Tested   int            // how many of the lookup's last arguments only narrow it, and may be left out
}

// Inputs lists the columns that the rule's text is made of.
func (r Rule) Inputs() (columns []string) {
	for _, name := range r.Target.Names() {
		if slices.Contains(r.Computed, name) {
			columns = append(columns, sqltext.RowSQL(name).Columns()...)
		} else {
			columns = append(columns, name)
		}
	}
	return distinct(columns)
}

// Tables checks specs, as far as shows without a database, and gathers them by table.
func Tables(specs []Spec) (tables []*Table, err error) {
	for _, spec := range specs {
		schema, name, err := sqltext.SplitTable(spec.Table)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(tables, func(t *Table) bool { return t.Schema == schema && t.Name == name })
		if i < 0 {
			i, tables = len(tables), append(tables, &Table{Schema: schema, Name: name, NeedsEachKey: true})
		}
		if err := tables[i].add(spec); err != nil {
			return nil, fmt.Errorf("trigger on %s: %w", tables[i], err)
		}
	}
	return tables, nil
}

func (t *Table) add(spec Spec) error {
	if len(spec.Invalidate) == 0 {
		return errors.New("it invalidates nothing; give it a target")
	}
	var (
		targets []template.Target
		columns = slices.Clone(spec.Columns)
		faults  []error
	)
	asColumn := func(name *string) {
		var err error
		if *name, err = sqltext.ParseName(*name); err != nil {
			faults = append(faults, fmt.Errorf("column %w", err))
		}
	}
	for i := range columns {
		asColumn(&columns[i])
	}
	for _, raw := range spec.Invalidate {
		target, err := template.ParseTarget(raw)
		if err != nil {
			return err
		}
		inputs := []template.Template{target.Key, target.Prefix, target.Tag}
		if target.Lookup != nil {
			inputs = target.Lookup.Args
		}
		for _, input := range inputs {
			for i := range input {
				if input[i].Name != "" {
					asColumn(&input[i].Name)
				}
			}
		}
		// A row that moves to another key has changed, whatever Columns lists.
		targets, columns = append(targets, target), append(columns, target.Names()...)
	}
	for _, target := range targets {
		t.Rules = append(t.Rules, Rule{Target: target, Columns: distinct(columns), AnyUpdate: len(spec.Columns) == 0})
	}
	t.specs = append(t.specs, spec)
	return errors.Join(faults...)
}

// distinct keeps the first of each.
func distinct(items []string) (kept []string) {
	for _, item := range items {
		if !slices.Contains(kept, item) {
			kept = append(kept, item)
		}
	}
	return kept
}

func (t *Table) String() string { return sqltext.Name(t.Schema, t.Name) }

// SpecsFor returns what settle.yaml says of the table for one aggregate.
func (t *Table) SpecsFor(aggregate string) (specs []Spec) {
	for _, spec := range t.specs {
		spec.Invalidate = slices.DeleteFunc(slices.Clone(spec.Invalidate), func(target event.Target) bool { return target.Aggregate != aggregate })
		if len(spec.Invalidate) > 0 {
			specs = append(specs, spec)
		}
	}
	return specs
}

// Specs describes what settle.yaml says of the table.
func (t *Table) Specs() (texts []string) {
	for _, spec := range t.specs {
		texts = append(texts, spec.Columns...)
		for _, target := range spec.Invalidate {
			texts = append(texts, template.Describe(target))
		}
	}
	return texts
}

// Aggregates lists those that the table's changes reach. The empty name stands for all that have tags.
func (t *Table) Aggregates() (names []string) {
	for _, rule := range t.Rules {
		names = append(names, rule.Target.Aggregate)
	}
	return distinct(names)
}

func (t *Table) columns() (names []string) {
	for _, rule := range t.Rules {
		names = append(names, rule.Columns...)
	}
	return distinct(names)
}

// Inputs lists the columns that the rules' texts are made of.
func (t *Table) Inputs() (names []string) {
	for _, rule := range t.Rules {
		names = append(names, rule.Inputs()...)
	}
	return distinct(names)
}

// hash tells the table's triggers from those of others.
func (t *Table) hash() string { return shortHash(t.String()) }

func shortHash(text string) string { return fmt.Sprintf("%.4x", sha256.Sum256([]byte(text))) }

// A State is what was found of one table's triggers.
type State struct {
	Gaps     []string // changes may be missed
	Warnings []string
	// BlindSpot is a rare way in which the table can change with no trigger fired, and with no change of its SchemaHash.
	BlindSpot string
	// Partitions are the names of the table and its partitions, if it can have any.
	Partitions []string
	// HasFamily says that its changes come from the log, which lacks those of a new partition or child.
	HasFamily bool
	// SchemaHash changes when the table's rows may have, with no trigger fired.
	SchemaHash string
	Kinds      map[string]keyform.Kind // of its columns
}

// Remedy mends most gaps.
const Remedy = "run `settle install`"

// SetSchemaHash takes those of the table and its descendants.
func (s *State) SetSchemaHash(parts []string) {
	s.SchemaHash = shortHash(strings.Join(append(parts, ""), " ")) // as it is stored; another text would rebuild every key
}

func (s *State) addGap(format string, args ...any) {
	s.Gaps = append(s.Gaps, fmt.Sprintf(format, args...))
}

// checkColumns needs Kinds, which is empty if there is no such table.
func (s *State) checkColumns(t *Table) {
	if len(s.Kinds) == 0 {
		s.addGap("the table %s does not exist; names are taken as written, letter case included", t)
		return
	}
	for _, column := range t.columns() {
		switch _, exists := s.Kinds[column]; {
		case exists:
		case t.IsFollowed: // a query that reads it has a gap of its own
			s.Warnings = append(s.Warnings, fmt.Sprintf("the table %s has no column %s, so its changes may invalidate all keys; %s", t, sqltext.Name(column), Remedy))
		default:
			s.addGap("the table %s has no column %s, which its trigger reads; once settle.yaml fits the table, %s", t, sqltext.Name(column), Remedy)
		}
	}
}

// Script returns what installs the tables' triggers. It can be run twice. On
// PostgreSQL it does not connect; elsewhere it must read the tables' definitions.
func Script(ctx context.Context, db *database.DB, tables []*Table) (string, error) {
	var script strings.Builder
	for _, t := range tables {
		if db.Dialect == database.Postgres {
			script.WriteString("\n" + PostgresInstall(PostgresBlock(t, nil)))
			continue
		}
		plan, err := planFor(ctx, db, t)
		if err != nil {
			return "", err
		}
		if len(plan.Gaps) > 0 {
			return "", errors.New(strings.Join(plan.Gaps, "\n"))
		}
		script.WriteString("\n" + plan.script(plan))
	}
	return script.String(), nil
}

// Inspect compares a table's triggers with its rules.
func Inspect(ctx context.Context, db *database.DB, t *Table) (State, error) {
	if db.Dialect == database.Postgres {
		return inspectPostgres(ctx, db, t)
	}
	plan, err := planFor(ctx, db, t)
	if err != nil {
		return State{}, err
	}
	return plan.compare(), nil
}
