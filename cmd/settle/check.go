package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/daemon"
	"github.com/settle/settle/internal/text"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the settings, then reach Redis and the databases",
		Long: `Reports every fault in the environment and in settle.yaml. Unless --offline, it
then looks at Redis's settings, has each database parse its queries, and compares
the outbox's table and triggers with the file. Warnings do not fail it.`,
		Example: `  settle check
  settle check --config deploy/settle.yaml --offline --json`,
		Args: cobra.NoArgs,
	}
	configFlag(cmd)
	offline := cmd.Flags().Bool("offline", false, "connect to nothing")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		found := findings{Passed: []string{}, Warnings: []string{}, Faults: []string{}}
		if env, file := found.checkSettings(cmd); len(found.Faults) == 0 && !*offline {
			found.record("Redis at "+daemon.RedisAddr(env), found.checkRedis(cmd.Context(), env, file))
			for _, db := range file.Databases {
				found.record("database "+db.Name, daemon.CheckDatabase(cmd.Context(), file, db)...)
			}
		}
		found.OK = len(found.Faults) == 0
		return found.print(cmd, *asJSON)
	}
	return cmd
}

type findings struct {
	OK       bool     `json:"ok"`
	Passed   []string `json:"passed"`
	Warnings []string `json:"warnings"`
	Faults   []string `json:"faults"`
}

func (f *findings) record(subject string, faults ...error) {
	if err := errors.Join(faults...); err != nil {
		f.Faults = append(f.Faults, strings.Split(err.Error(), "\n")...)
	} else {
		f.Passed = append(f.Passed, subject)
	}
}

func (f *findings) checkSettings(cmd *cobra.Command) (config.Env, *config.File) {
	env, _, envErr := loadEnv(cmd)
	file, fileErr := loadFile(cmd, env)
	if fileErr == nil {
		f.Warnings = append(f.Warnings, file.Warnings...)
	}
	if envErr != nil || fileErr != nil {
		f.record("", envErr, fileErr)
		return env, nil
	}
	// What "run" would refuse, this refuses.
	d, err := daemon.New(daemon.Settings{Env: env, File: file, Log: zerolog.Nop()})
	if err == nil {
		d.Close()
	}
	f.record(configPath(cmd, env)+": "+strings.Join([]string{
		count(len(file.Aggregates), "aggregate", "aggregates"),
		count(len(file.Routes), "route", "routes"),
		count(len(file.Outboxes), "outbox", "outboxes"),
	}, ", "), err, daemon.CheckExposure(env))
	return env, file
}

func (f *findings) checkRedis(ctx context.Context, env config.Env, file *config.File) error {
	conn, err := dial(ctx, env, zerolog.Nop())
	if err != nil {
		return err
	}
	defer conn.rdb.Close()
	warnings, err := conn.fleet().Warnings(ctx, daemon.Names(file))
	f.Warnings = append(f.Warnings, warnings...)
	return err
}

func (f *findings) print(cmd *cobra.Command, asJSON bool) (err error) {
	if asJSON {
		if err := printJSON(cmd, f); err != nil || f.OK {
			return err
		}
		return exitError{code: exitFailure}
	}
	for _, subject := range f.Passed {
		err = cmp.Or(err, printf(cmd, "ok: %s\n", text.Printable(subject)))
	}
	for _, warning := range f.Warnings {
		warnf(cmd, "%s", warning)
	}
	if !f.OK {
		return errors.New(strings.Join(f.Faults, "\n"))
	}
	return err
}
