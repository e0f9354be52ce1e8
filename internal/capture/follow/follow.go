// Package follow derives from a PostgreSQL query the rules that take a changed row to
// the keys whose values it can alter. It needs neither Redis nor the relay.
//
// It reads the query as PostgreSQL has analysed it (see pgtree), with views, row security and
// SQL functions put in. Each mention of a table is a scan. An equality that all of a scan's
// rows must meet to matter ties it to the key, or to another scan; a chain of those is a
// path, and a path is a Rule. Other conditions on one scan become its filter, or its Test.
// Whatever it does not recognise ties nothing, so the table's changes reach all keys: slow, and
// never wrong. Where it could not be sure of the tables themselves, as when a node lacks a field, it fails.
//
// The planner is not asked. Its plans vary with the data, and print too little to be sure of.
package follow

import (
	"context"
	"database/sql"
	"errors"
	"maps"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/capture/keyform"
)

// A Query is what an aggregate's settle.yaml says of its SQL.
type Query struct {
	Aggregate  string
	Text       string
	Args       []string          // templates
	Settings   map[string]string // likewise
	KeyPattern string
	Accept     []string // what cannot be followed, and need not be
	Refreshes  bool
	OnReplica  bool // its rebuilds run on another server, which may have other settings
	// HasDependents rules out a Test. They hear of a prefix whether or not its keys are stored.
	HasDependents bool
	NeedsEachKey  bool // its changes lead to side effects

	isOfCode  bool // it is a Statement
	clockArgs []int64
}

// A Derivation is what a Query reads.
type Derivation struct {
	Rules []Rule
	// Refusals are reads that cannot be followed. With one, the Rules miss changes.
	Refusals []string
	Warnings []string
	// Compared has the kinds of the columns that {key} and the groups are compared with.
	Compared map[string][]keyform.Kind
	// Role is the one that connected, which needs the right to run lookups.
	Role string
	// Meaning and Basis change with the views, functions, policies, types and settings that the query uses.
	Meaning, Basis string
	// Ages says that the result changes with the time alone, and that the user has not chosen how old it may get.
	Ages bool

	missingIndexes []string
	objects        objects
	schemaVersion  string
}

// Derive changes nothing, but needs the right to create temporary objects, and so a primary.
func Derive(ctx context.Context, db *sql.DB, q Query) (*Derivation, error) {
	keys, err := newKeyLayout(q)
	if err != nil {
		return nil, err
	}
	d := &Derivation{Compared: map[string][]keyform.Kind{}}
	return d, analyse(ctx, db, q, keys, func(a *analysis) {
		d.Refusals, d.Role, d.Warnings = a.refusals, a.sessionRole, a.widenIfUntested()
		d.Ages = a.ages()
		if d.Ages {
			d.Warnings = append(d.Warnings, Ageing)
		}
		d.addRules(q, a.scans, keys)
		d.admitAnyText(a.isParsed)
		for _, rule := range d.Rules {
			d.missingIndexes = append(d.missingIndexes, a.missingIndexes(rule.Route)...)
		}
		d.missingIndexes = slices.Compact(slices.Sorted(slices.Values(d.missingIndexes)))
		d.Basis, d.objects = a.basis(a.scans), a.objects()
		d.Meaning, d.schemaVersion = a.meaning(d.objects), a.schemaVersion(d.objects)
	})
}

// ErrUnfollowable matches what this package cannot make out in a query, as opposed to what PostgreSQL refuses.
var ErrUnfollowable = errors.New("the query cannot be followed")

type unfollowable struct{ error }

func (unfollowable) Is(target error) bool { return target == ErrUnfollowable }

// analyse calls conclude in the transaction in which it has read the query, and so with the same catalogue.
func analyse(ctx context.Context, db *sql.DB, q Query, keys keyLayout, conclude func(*analysis)) error {
	tx, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // all that it made must go
	c := newCatalog(ctx, tx)
	c.enter(q.Settings)
	a := newAnalysis(c, q)
	a.readStatement(c.compileQuery(q.Text, len(q.Args)), keys)
	conclude(a)
	return c.err
}

// Err returns the refusals as one error, if there are any.
func (d *Derivation) Err() error {
	var faults []error
	for _, refusal := range d.Refusals {
		faults = append(faults, errors.New(refusal))
	}
	return errors.Join(faults...)
}

// MissingIndexes returns the statement for each index that a lookup lacks.
func (d *Derivation) MissingIndexes() []string { return d.missingIndexes }

// Readings returns SQL for the texts that the query reads, and that SchemaVersionSQL does not cover.
func (d *Derivation) Readings() []string {
	return slices.DeleteFunc(slices.Clone(d.objects.readings), func(reading string) bool { return reading == SchemaVersionSQL })
}

// IsCurrent reports whether no migration has touched what the query reads. It is far cheaper than Derive.
func (d *Derivation) IsCurrent(ctx context.Context, db *sql.DB) (bool, error) {
	c := newCatalog(ctx, db)
	return c.schemaVersion(d.objects) == d.schemaVersion, c.err
}

// A keyLayout says what can be made of some of a key's groups.
type keyLayout struct {
	pattern  template.Pattern
	layout   template.Template
	isWhole  bool
	noKey    bool
	isOfCode bool // any holes make a tag, and more make a better one
}

func newKeyLayout(q Query) (k keyLayout, err error) {
	if k.pattern, err = template.ParsePattern(q.KeyPattern); err != nil {
		return k, err
	}
	k.layout, k.isWhole = k.pattern.Layout()
	k.noKey = q.KeyPattern == template.OnlyEmptyKey
	return k, nil
}

// target returns the narrowest that the holes can fill.
func (k keyLayout) target(holes map[string]Ref) (Reach, template.Template) {
	if k.isOfCode {
		return Tag, nil
	}
	if _, isKnown := holes[template.KeyName]; isKnown {
		return Key, template.Template{{Name: template.KeyName}}
	}
	end := slices.IndexFunc(k.layout, func(part template.Part) bool {
		_, isKnown := holes[part.Name]
		return part.Name != "" && !isKnown
	})
	if k.noKey || end < 0 && k.isWhole && len(holes) > 0 {
		return Key, k.layout
	}
	if end < 0 {
		end = len(k.layout)
	}
	if len(k.layout[:end].Names()) > 0 {
		return Prefix, k.layout[:end]
	}
	for _, name := range k.pattern.Names() {
		if _, isKnown := holes[name]; isKnown {
			return Tag, tagOf(name)
		}
	}
	return All, nil
}

func tagOf(group string) template.Template {
	return template.Template{{Text: wire.OwnTag + group + "="}, {Name: group}}
}

// Tags returns those that a followed aggregate's keys need, for rows that give only
// a part of the key that is not its start. They do not depend on the rules.
func Tags(q Query) (tags []template.Template, err error) {
	keys, err := newKeyLayout(q)
	for _, text := range slices.Concat(q.Args, slices.Collect(maps.Values(q.Settings))) {
		if hole := holeOf(text); hole != "" && hole != template.KeysName {
			if reach, tag := keys.target(map[string]Ref{hole: {}}); reach == Tag {
				tags = append(tags, tag)
			}
		}
	}
	return tags, err
}

// holeOf returns the name of a template that is one hole and no more.
func holeOf(text string) string {
	if parsed, err := template.Parse(text); err == nil && len(parsed) == 1 {
		return parsed[0].Name
	}
	return ""
}
