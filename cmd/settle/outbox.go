package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/outbox"
)

func newOutboxCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "outbox",
		Short:   "Set up the table whose rows become invalidations",
		Example: `  settle outbox sql | psql "$DATABASE_URL"`,
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return usagef("name a command: settle outbox sql") },
	}
	cmd.AddCommand(newOutboxSQLCommand())
	return cmd
}

func newOutboxSQLCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sql",
		Short: "Print the SQL for the outbox table and its triggers",
		Long: `Print the SQL that creates the table settle_outbox and, on PostgreSQL, the
triggers that settle.yaml names. It is safe to run twice; run it again whenever
the triggers change. The command itself connects to nothing.`,
		Example: `  settle outbox sql | psql -v ON_ERROR_STOP=1 "$DATABASE_URL"
  settle outbox sql --dialect mysql > migrations/0042_settle_outbox.sql`,
		Args: cobra.NoArgs,
	}
	configFlag(cmd)
	name := cmd.Flags().String("database", "", "the database's `name` in settle.yaml, if there are several")
	dialect := cmd.Flags().String("dialect", "", "read no settle.yaml, and print only the table for `postgres|mysql|sqlite`")
	cmd.MarkFlagsMutuallyExclusive("dialect", "database")
	cmd.MarkFlagsMutuallyExclusive("dialect", "config")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *dialect != "" {
			return printOutboxSQL(cmd, database.Dialect(strings.ToLower(*dialect)), nil)
		}
		env, _, err := loadEnv(cmd)
		if err != nil {
			return err
		}
		file, err := loadFile(cmd, env)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w\nFor the table alone, give --dialect postgres, mysql or sqlite", err)
		} else if err != nil {
			return err
		}
		return printOutboxOf(cmd, file, *name)
	}
	return cmd
}

// printOutboxOf prints one database's script, since the output goes to one database.
func printOutboxOf(cmd *cobra.Command, file *config.File, name string) error {
	var names []string
	for _, db := range file.Databases {
		names = append(names, db.Name)
	}
	switch {
	case len(names) == 0:
		return usagef("the file names no database; add one, or give --dialect")
	case len(file.Outboxes) == 1:
		name = cmp.Or(name, file.Outboxes[0].Database)
	case len(names) == 1:
		name = cmp.Or(name, names[0])
	}
	i := slices.Index(names, name)
	if i < 0 {
		return usagef("choose with --database among %s", strings.Join(names, ", "))
	}
	dialect, err := database.DialectOf(string(file.Databases[i].URL))
	if err != nil {
		return err
	}

	var triggers []outbox.Trigger
	if i := slices.IndexFunc(file.Outboxes, func(box config.Outbox) bool { return box.Database == name }); i < 0 {
		warnf(cmd, "nothing will relay these rows until settle.yaml has outbox: [{database: %s}]", name)
	} else {
		for _, trigger := range file.Outboxes[i].Triggers {
			triggers = append(triggers, outbox.Trigger(trigger))
		}
	}
	return printOutboxSQL(cmd, dialect, triggers)
}

func printOutboxSQL(cmd *cobra.Command, dialect database.Dialect, triggers []outbox.Trigger) error {
	script, err := outbox.SQL(dialect, triggers)
	if err != nil {
		return err
	}
	return printf(cmd, "%s", script)
}
