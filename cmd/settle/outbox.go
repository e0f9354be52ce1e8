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
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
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
		Long: `Print the SQL that "settle install" would run, for a migration or a review. It is
safe to run twice. The command changes nothing. It connects to the database to
follow a query, and to see what is there.`,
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
			script, err := install.TableSQL(database.Dialect(strings.ToLower(*dialect)))
			if err != nil {
				return err
			}
			return printf(cmd, "%s", script)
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

// chooseDatabase returns the one that is named, or that needs no naming.
func chooseDatabase(file *config.File, name string) (string, error) {
	var names []string
	for _, db := range file.Databases {
		names = append(names, db.Name)
	}
	switch {
	case len(names) == 0:
		return "", usagef("the file names no database; add one, or for the table alone run: settle outbox sql --dialect postgres")
	case len(file.Outboxes) == 1:
		name = cmp.Or(name, file.Outboxes[0].Database)
	case len(names) == 1:
		name = cmp.Or(name, names[0])
	}
	if !slices.Contains(names, name) {
		return "", usagef("choose with --database among %s", strings.Join(names, ", "))
	}
	return name, nil
}

// printOutboxOf prints one database's script, since the output goes to one database.
func printOutboxOf(cmd *cobra.Command, file *config.File, name string) error {
	name, err := chooseDatabase(file, name)
	if err != nil {
		return err
	}
	script, warnings, err := daemon.InstallSQL(cmd.Context(), file, name)
	if err != nil {
		return err
	}
	for _, warning := range warnings {
		warnf(cmd, "%s", warning)
	}
	return printf(cmd, "%s", script)
}
