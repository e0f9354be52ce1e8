package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/parts"
	"github.com/settle/settle/internal/process"
)

func newCheckCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "check",
		Short: "Validate the settings, then reach Redis and the databases",
		Long: `Reports every fault in the environment and in settle.yaml. Unless --offline, it
then tries, harmlessly, all that the daemon will need of Redis and of each database,
and compares the outbox and its triggers with the file. Warnings do not fail it.`,
		Example: `  settle check
  settle check --config deploy/settle.yaml --offline --json`,
		Args: cobra.NoArgs,
	}
	configFlag(cmd)
	offline := cmd.Flags().Bool("offline", false, "connect to nothing")
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		found := findings{Passed: []string{}, Warnings: []string{}, Faults: []string{}}
		if d := found.checkSettings(cmd); d != nil {
			defer d.Close()
			if len(found.Faults) == 0 && !*offline {
				found.checkServers(cmd.Context(), d)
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

func (f *findings) checkSettings(cmd *cobra.Command) *process.Process {
	env, _, envErr := loadEnv(cmd)
	file, fileErr := loadFile(cmd, env)
	if fileErr == nil {
		f.Warnings = append(f.Warnings, file.Warnings...)
	}
	if envErr != nil || fileErr != nil {
		f.record("", envErr, fileErr)
		return nil
	}
	// What "run" would refuse, this refuses.
	d, err := process.New(process.Settings{Env: env, File: file, Log: zerolog.Nop()})
	f.record(configPath(cmd, env)+": "+strings.Join([]string{
		count(len(file.Aggregates), "aggregate", "aggregates"),
		count(len(file.Routes), "route", "routes"),
		count(len(file.Outboxes), "outbox", "outboxes"),
	}, ", "), err, process.CheckExposure(env))
	const leastSecret = 32 // the size of HS256's hash, as RFC 7518 asks
	if slices.ContainsFunc(env.GrantSecrets, func(secret config.Secret) bool { return len(secret) < leastSecret }) {
		f.Warnings = append(f.Warnings, "SETTLE_GRANT_SECRET is shorter than the 32 bytes that HS256 asks for, so it could be guessed from a grant; try `openssl rand -hex 32`")
	}
	return d
}

func (f *findings) checkServers(ctx context.Context, d *process.Process) {
	f.record("Redis at "+process.RedisAddr(d.Env), f.checkRedis(ctx, d.Env, d.File))
	for _, db := range d.File.Databases {
		report := d.CheckDatabase(ctx, db)
		f.record("database "+db.Name, report.Faults...)
		f.Warnings = append(f.Warnings, report.Warnings...)
	}
}

func (f *findings) checkRedis(ctx context.Context, env config.Env, file *config.File) error {
	conn, err := dial(ctx, env, zerolog.Nop())
	if err != nil {
		return err
	}
	defer conn.rdb.Close()
	warnings, err := conn.fleet().Warnings(ctx, parts.Names(file))
	f.Warnings = append(f.Warnings, warnings...)
	if err != nil {
		return err
	}
	if err := conn.store().Probe(ctx, parts.Names(file), env.WaitReplicas); err != nil {
		return fmt.Errorf("the Redis at %s: %w", process.RedisAddr(env), err)
	}
	if err := conn.store().RefuseEviction(ctx); err != nil {
		return fmt.Errorf("workers refuse the Redis at %s: its %w", process.RedisAddr(env), err)
	}
	return nil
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
