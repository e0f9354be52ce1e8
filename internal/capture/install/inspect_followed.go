package install

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
)

// inspectFollowed checks that the installed rules cover each query as it is now, since a
// migration can replace a view, and that the triggers and lookups carry out those rules.
func (in *Inspector) inspectFollowed(ctx context.Context, f *Findings) error {
	if in.db.Dialect != database.Postgres {
		return nil
	}
	// Whatever its file says, a relay may take the rows of followed code.
	installed, bookErr := readRuleBook(ctx, in.db)
	f.Reports = installed.reports()
	if !in.spec.follows() {
		return nil
	}
	if err := in.inspectCode(ctx, f, installed); err != nil {
		return err
	}
	for _, q := range in.spec.Followed {
		concerned := []string{q.Aggregate}
		d, err := in.derive(ctx, q)
		if err != nil {
			f.addGap(concerned, "aggregates.%s.sql cannot be followed: %v", q.Aggregate, err)
			continue
		}
		for _, refusal := range d.Refusals {
			f.addGap(concerned, "%s", cannotFollow(q, refusal))
		}
		f.Warnings = append(f.Warnings, warningsOf(q, d)...)
		query := fmt.Sprintf("query %.4x", sha256.Sum256(fmt.Append(nil, q.Text, q.Settings, d.Role)))
		f.SchemaHashes[SchemaHashID{q.Aggregate, query}], f.SchemaHashes[SchemaHashID{q.Aggregate, "meaning of " + query}] = d.Basis, d.Meaning
		f.readings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.readings, d.Readings()))))
		if d.Ages {
			f.BlindSpots[q.Aggregate] = follow.Ageing
		}
		in.addFollowedForms(f, q, d)

		f.derived[q.Aggregate], f.Tested[q.Aggregate] = d.Rules, map[string]Tested{}
		for _, rule := range d.Rules {
			if rule.Test != nil {
				f.Tested[q.Aggregate][lookupName(rule.Route)] = Tested{rule.Route, q}
			}
		}
	}
	if !in.spec.FromLog {
		return in.inspectInstalled(ctx, f, installed, bookErr)
	}
	for _, t := range f.derived.tables() {
		if _, err := in.inspectTable(ctx, f, t); err != nil {
			return err
		}
	}
	return nil
}

func (in *Inspector) inspectInstalled(ctx context.Context, f *Findings, installed ruleBook, bookErr error) error {
	ours := ruleBook{}
	for _, aggregate := range slices.Sorted(maps.Keys(f.derived)) {
		ours[aggregate] = installed[aggregate]
		if _, isCode := f.Sites[aggregate]; isCode { // which does not miss a table that has been dropped
			ours[aggregate] = f.derived[aggregate]
		}
		if tables := uncoveredTables(f.derived[aggregate], installed[aggregate]); tables != "" {
			f.addGap([]string{aggregate}, "the installed rules of %s do not cover what it reads of %s%s; %s", aggregate, tables, inBrackets(bookErr), trigger.Remedy)
		}
	}

	isOurs := map[string]bool{}
	for _, t := range ours.tables() {
		isOurs[t.String()] = true
	}
	for _, t := range installed.tables() {
		if isOurs[t.String()] {
			if _, err := in.inspectTable(ctx, f, t); err != nil {
				return err
			}
		}
	}
	missing, err := missingLookups(ctx, in.db, ours.lookups())
	for _, name := range missing[:min(len(missing), 1)] {
		f.addGap(nil, "the function %s is missing, or the relay may not call it, so changes invalidate all keys; %s", name, trigger.Remedy)
	}
	return err
}

func uncoveredTables(needed, installed []follow.Rule) string {
	var tables []string
	for _, rule := range needed {
		if !slices.ContainsFunc(installed, func(other follow.Rule) bool { return other.Covers(rule) }) {
			tables = append(tables, rule.Table.String())
		}
	}
	slices.Sort(tables)
	return strings.Join(slices.Compact(tables), ", ")
}

func inBrackets(err error) string {
	if err == nil {
		return ""
	}
	return " (" + err.Error() + ")"
}

func (in *Inspector) derive(ctx context.Context, q follow.Query) (*follow.Derivation, error) {
	if last := in.derived[q.Aggregate]; last != nil {
		if isCurrent, err := last.IsCurrent(ctx, in.db.DB); isCurrent && err == nil {
			return last, nil
		}
	}
	d, err := follow.Derive(ctx, in.db.DB, q)
	if err == nil {
		in.derived[q.Aggregate] = d
	}
	return d, err
}

func (in *Inspector) addFollowedForms(f *Findings, q follow.Query, d *follow.Derivation) {
	set := in.formsOf(f, q.Aggregate)
	set.Compared = d.Compared
	for _, rule := range d.Rules {
		kindOf := func(hole string) keyform.Kind {
			for _, kind := range d.Compared[hole] {
				if kind.IsLoose() {
					return kind
				}
			}
			return keyform.Exact // Compared sees to the others
		}
		if rule.Reach != follow.All {
			set.Forms = append(set.Forms, keyform.NewForm(targetOf(q.Aggregate, rule.Reach, rule.Template()), kindOf))
		}
	}
}
