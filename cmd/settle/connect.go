package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/settle/settle/client"
	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/process"
	"github.com/settle/settle/internal/store"
)

const reachTimeout = 5 * time.Second

// A connection is what a command needs to work on the fleet's Redis.
type connection struct {
	env config.Env
	log zerolog.Logger
	rdb redis.UniversalClient
}

// connected makes a RunE of run, which gets a connection that has answered.
func connected(run func(cmd *cobra.Command, args []string, conn connection) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		env, log, err := loadEnv(cmd)
		if err != nil {
			return err
		}
		conn, err := dial(cmd.Context(), env, log)
		if err != nil {
			return err
		}
		defer conn.rdb.Close()
		return run(cmd, args, conn)
	}
}

func dial(ctx context.Context, env config.Env, log zerolog.Logger) (connection, error) {
	rdb, err := process.NewRedis(env)
	if err != nil {
		return connection{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	if err := rdb.Ping(ctx).Err(); err != nil {
		_ = rdb.Close()
		return connection{}, fmt.Errorf("cannot reach Redis at %s: %w; check SETTLE_REDIS_URL", process.RedisAddr(env), err)
	}
	conn := connection{env, log, rdb}
	if err := conn.store().CheckFormat(ctx); err != nil {
		_ = rdb.Close()
		return connection{}, err
	}
	return conn, nil
}

func (c connection) client() *client.Client { return process.NewClient(c.rdb, c.env) }

func (c connection) store() *store.Store { return store.New(c.rdb, c.env.Namespace) }
