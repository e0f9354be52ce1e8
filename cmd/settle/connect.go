package main

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/daemon"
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
		rdb, err := daemon.NewRedis(env)
		if err != nil {
			return err
		}
		defer func() { _ = rdb.Close() }()
		conn := connection{env, log, rdb}
		if err := conn.ping(cmd.Context()); err != nil {
			return err
		}
		return run(cmd, args, conn)
	}
}

func (c connection) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	if err := c.rdb.Ping(ctx).Err(); err != nil {
		return fmt.Errorf("cannot reach Redis at %s: %w; check SETTLE_REDIS_URL", daemon.RedisAddr(c.env), err)
	}
	return nil
}
