package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
)

// A site is one of a file's databases, as the daemon reaches it and as its owner does.
type site struct {
	file          *config.File
	name          string
	daemon, owner *database.DB
}

// onSite gives a command its flags, and opens the database that they choose.
func onSite(cmd *cobra.Command, run func(*cobra.Command, site) error) *cobra.Command {
	configFlag(cmd)
	name := cmd.Flags().String("database", "", "the database's `name` in settle.yaml, if there are several")
	ownerURL := cmd.Flags().String("owner-url", "", "connect with this `URL`, if the daemon's role does not own the tables (or set SETTLE_OWNER_URL)")
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		env, _, err := loadEnv(cmd)
		if err != nil {
			return err
		}
		var s site
		if s.file, err = loadFile(cmd, env); err != nil {
			return err
		}
		if s.name, err = chooseDatabase(s.file, *name); err != nil {
			return err
		}
		url := string(s.file.Databases[slices.IndexFunc(s.file.Databases, func(db config.Database) bool { return db.Name == s.name })].URL)
		if s.daemon, err = database.OpenPrimary(url, 1); err != nil {
			return err
		}
		defer s.daemon.Close()
		if s.owner, err = database.OpenPrimary(strings.TrimSpace(cmp.Or(*ownerURL, os.Getenv("SETTLE_OWNER_URL"), url)), 1); err != nil {
			return fmt.Errorf("the owner's URL: %w", err)
		}
		defer s.owner.Close()
		return run(cmd, s)
	}
	return cmd
}

func newInstallCommand() *cobra.Command {
	return onSite(&cobra.Command{
		Use:   "install",
		Short: "Set a database up for the outbox and for followed queries",
		Long: `Give a database all that settle.yaml needs: the outbox's tables, and triggers or a
publication. On PostgreSQL, also remove what neither the file nor a running
worker needs. It is safe to run twice, and while the app writes. Run it before
you deploy a changed trigger or followed query, and after a migration that
changes what one reads. "settle outbox sql" prints what it would run.`,
		Example: `  settle install
  SETTLE_OWNER_URL="$MIGRATION_URL" settle install --database main`,
	}, func(cmd *cobra.Command, s site) error {
		script, warnings, err := daemon.InstallSQL(cmd.Context(), s.file, s.name)
		if err != nil {
			return err
		}
		changes, err := install.Apply(cmd.Context(), s.daemon, s.owner, script)
		if err != nil {
			return withOwnerHint(err)
		}
		for _, warning := range warnings {
			warnf(cmd, "%s", warning)
		}
		done := describeObjects("Added", changes.Added) + describeObjects("Replaced", changes.Replaced) + describeObjects("Removed", changes.Removed)
		return printf(cmd, "%s", cmp.Or(done, "Database "+s.name+" has all that it needs.\n"))
	})
}

func newUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall --yes",
		Short: "Remove all that Settle has put in a database",
		Long: `Remove Settle's triggers, functions, tables, publication and replication slot from
a database, also those of other settle.yaml files. Rows that wait in the outbox
are lost, and an app that writes its own rows there fails. Stop Settle first.
Without --yes, it only lists what it would remove.`,
		Example: `  settle uninstall
  settle uninstall --yes`,
	}
	isSure := cmd.Flags().Bool("yes", false, "remove them")
	return onSite(cmd, func(cmd *cobra.Command, s site) error {
		objects, err := install.Objects(cmd.Context(), s.owner)
		switch {
		case err != nil:
			return err
		case len(objects) == 0:
			return printf(cmd, "Database %s has nothing of Settle's.\n", s.name)
		case !*isSure:
			return cmp.Or(printf(cmd, "%s", describeObjects("Would remove", objects)), usagef("nothing was removed; add --yes"))
		}
		changes, err := install.Uninstall(cmd.Context(), s.daemon, s.owner)
		if err != nil {
			return withOwnerHint(err)
		}
		return printf(cmd, "%s", describeObjects("Removed", changes.Removed))
	})
}

func withOwnerHint(err error) error {
	if message := err.Error(); strings.Contains(message, "denied") || strings.Contains(message, "must be owner") {
		return fmt.Errorf("%w\nGive the URL of the tables' owner in SETTLE_OWNER_URL", err)
	}
	return err
}

// describeObjects gives each kind a line. The objects are in order of kind.
func describeObjects(verb string, objects []install.Object) string {
	const mostNamed = 4
	var lines strings.Builder
	for len(objects) > 0 {
		kind := objects[0].Kind
		var names []string
		for ; len(objects) > 0 && objects[0].Kind == kind; objects = objects[1:] {
			names = append(names, text.Printable(objects[0].Name))
		}
		total := count(len(names), kind, kind+"s")
		if len(names) > mostNamed {
			names = append(names[:mostNamed-1], "…")
		}
		fmt.Fprintf(&lines, "%s %s: %s\n", verb, total, strings.Join(names, ", "))
	}
	return lines.String()
}
