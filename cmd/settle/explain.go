package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/parts"
)

func newExplainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "explain AGG",
		Short: "Show how changes to a query's tables reach its keys",
		Long: `Show each table that an aggregate's query reads, the columns that matter, and how
a changed row reaches a key. Where it reaches all keys, the line says why.

It needs PostgreSQL and no Redis, and works before follow is turned on. For followed
code it needs Redis instead, and lists the forms of the statements that stored values
have run.`,
		Example: `  settle explain statement
  settle explain statement --json | jq '.rules[] | select(.reach == "all")'`,
		Args: cobra.ExactArgs(1),
	}
	configFlag(cmd)
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		file, a, err := loadAggregate(cmd, args[0])
		if err != nil {
			return err
		}
		if a.Code != nil {
			return explainCode(a, *asJSON)(cmd, args)
		}
		d, err := derive(cmd.Context(), file, a)
		if err != nil {
			return fmt.Errorf("aggregates.%s: %w", a.Name, err)
		}
		if err := printDerivation(cmd, d, *asJSON); err != nil {
			return err
		}
		for _, warning := range d.Warnings {
			warnf(cmd, "%s", warning)
		}
		if !a.SQL.Follow {
			warnf(cmd, "none of this is in effect until the aggregate's sql has follow: true")
		}
		return d.Err()
	}
	return cmd
}

func derive(ctx context.Context, file *config.File, a config.Aggregate) (*follow.Derivation, error) {
	if a.SQL == nil {
		return nil, errors.New("it has no query to explain")
	}
	i := slices.IndexFunc(file.Databases, func(db config.Database) bool { return db.Name == a.SQL.Database })
	db, err := database.OpenPrimary(string(file.Databases[i].URL), 1)
	if err != nil {
		return nil, err
	}
	defer db.Close()
	if db.Dialect != database.Postgres {
		return nil, errors.New("only a query on PostgreSQL can be followed")
	}
	return follow.Derive(ctx, db.DB, parts.FollowQuery(file, a))
}

type explainedRule struct {
	Table   string       `json:"table"`
	Columns []string     `json:"columns"` // ["*"] for any
	Reach   follow.Reach `json:"reach"`
	How     string       `json:"how"`
	Advice  string       `json:"advice,omitempty"`
}

func printDerivation(cmd *cobra.Command, d *follow.Derivation, asJSON bool) error {
	var t table
	rules := []explainedRule{}
	for _, rule := range d.Rules {
		columns := append([]string{}, rule.Columns...)
		if rule.AnyUpdate {
			columns = []string{"*"}
		}
		rules = append(rules, explainedRule{rule.Table.String(), columns, rule.Reach, rule.Describe(), rule.Advice})
		t.add(rule.Table, cmp.Or(strings.Join(columns, ", "), "(no column)"), rule.Describe())
	}
	if asJSON {
		return printJSON(cmd, struct {
			Rules          []explainedRule `json:"rules"`
			MissingIndexes []string        `json:"missing_indexes"`
		}{rules, append([]string{}, d.MissingIndexes()...)})
	}
	paragraphs := []string{cmp.Or(t.String(), "The query reads no table.\n")}
	for _, rule := range d.Rules {
		if advice := fmt.Sprintf("To narrow %s, %s.\n", text.Printable(rule.Table.String()), rule.Advice); rule.Advice != "" && !slices.Contains(paragraphs, advice) {
			paragraphs = append(paragraphs, advice)
		}
	}
	for _, index := range d.MissingIndexes() {
		paragraphs = append(paragraphs, "A lookup lacks an index: "+text.Printable(index)+"\n")
	}
	return printf(cmd, "%s", strings.Join(paragraphs, "\n"))
}
