package main

import (
	"github.com/spf13/cobra"

	"github.com/settle/settle/internal/process"
	"github.com/settle/settle/internal/telemetry"
)

func newRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: `Runs a worker for the aggregates of settle.yaml, its routes and outbox relays,
and the HTTP API on SETTLE_HTTP_ADDR. Start as many as you like.

SIGTERM or Ctrl-C lets running rebuilds finish, for up to SETTLE_SHUTDOWN_GRACE.
A second signal ends the process at once.`,
		Example: `  settle run --config /etc/settle/settle.yaml
  settle run --embedded`,
		Args: cobra.NoArgs,
	}
	configFlag(cmd)
	embed := cmd.Flags().Bool("embedded", false, "serve an in-memory Redis at SETTLE_REDIS_URL, for development")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		env, log, err := loadEnv(cmd)
		if err != nil {
			return err
		}
		file, err := loadFile(cmd, env)
		if err != nil {
			return err
		}
		for _, warning := range file.Warnings {
			log.Warn().Msg(warning)
		}
		if *embed {
			redis, bound, err := process.Embed(env)
			if err != nil {
				return err
			}
			defer redis.Close()
			env = bound
			log.Warn().Str("redis", redis.Addr()).Msg("Redis is embedded; nothing outlives this process")
		}

		tracing, err := telemetry.StartTracing(cmd.Context(), readBuild().Version, log)
		if err != nil {
			return err
		}
		defer tracing.Close()
		d, err := process.New(process.Settings{Env: env, File: file, Log: log, Tracing: tracing})
		if err != nil {
			return err
		}
		defer d.Close()
		return d.Run(cmd.Context())
	}
	return cmd
}
