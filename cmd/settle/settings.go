package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/parts"
)

// loadEnv reads the environment, and makes the process's logger of it.
func loadEnv(cmd *cobra.Command) (config.Env, zerolog.Logger, error) {
	env, err := config.ParseEnv(os.Environ())
	if err != nil {
		return env, zerolog.Nop(), err
	}
	level, err := zerolog.ParseLevel(env.LogLevel)
	if err != nil {
		return env, zerolog.Nop(), err
	}
	out := cmd.ErrOrStderr()
	if terminal := isTerminal(out); env.LogFormat == "console" || env.LogFormat == "" && terminal {
		out = zerolog.ConsoleWriter{Out: out, TimeFormat: "15:04:05.000", NoColor: !terminal}
	}
	zerolog.TimeFieldFormat = time.RFC3339Nano
	log := zerolog.New(out).Level(level).With().Timestamp().Logger()
	redis.SetLogger(redisLogger{log})
	return env, log, nil
}

// configFlag gives cmd the --config flag, which loadFile reads.
func configFlag(cmd *cobra.Command) {
	cmd.Flags().StringP("config", "c", "", "the `file` to read (default $SETTLE_CONFIG, or settle.yaml)")
	_ = cmd.MarkFlagFilename("config", "yaml", "yml")
}

func configPath(cmd *cobra.Command, env config.Env) string {
	return cmp.Or(cmd.Flag("config").Value.String(), env.Config)
}

// loadFile reads settle.yaml.
func loadFile(cmd *cobra.Command, env config.Env) (*config.File, error) {
	file, err := config.Load(configPath(cmd, env), os.Environ())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w; create it, or name another with --config or SETTLE_CONFIG", err)
	}
	return file, err
}

// redisLogger keeps go-redis at debug level. It reports every failed dial, while
// the worker reports an outage once.
type redisLogger struct{ log zerolog.Logger }

func (l redisLogger) Printf(_ context.Context, format string, args ...any) {
	l.log.Debug().Msgf(format, args...)
}

func isTerminal(w io.Writer) bool {
	file, ok := w.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// loadAggregate reads settle.yaml, and finds one of its aggregates.
func loadAggregate(cmd *cobra.Command, name string) (*config.File, config.Aggregate, error) {
	env, _, err := loadEnv(cmd)
	if err != nil {
		return nil, config.Aggregate{}, err
	}
	file, err := loadFile(cmd, env)
	if err != nil {
		return nil, config.Aggregate{}, err
	}
	names := parts.Names(file)
	i := slices.Index(names, name)
	if i < 0 {
		return nil, config.Aggregate{}, fmt.Errorf("%s has no aggregate %q; it has %.500s", configPath(cmd, env), name, cmp.Or(strings.Join(names, ", "), "none"))
	}
	return file, file.Aggregates[i], nil
}
