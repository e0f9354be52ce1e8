package main

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/settle/settle/config"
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
