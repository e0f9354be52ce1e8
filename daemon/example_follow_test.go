package daemon_test

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

func ExampleDaemon_Follow() {
	file, err := config.Parse("settle.yaml", strings.NewReader(`
databases:
  main: {url: "postgres://app@127.0.0.1/app", tables: all}
aggregates:
  team: {code: {follow: main}}`), nil)
	check(err)
	d, err := daemon.New(redis.NewClient(&redis.Options{}), file, worker.Options{})
	check(err)

	db, err := d.DB("main") // or d.Pool, for pgx
	check(err)
	check(d.Follow("team", handlers.JSON(func(ctx context.Context, req handlers.Request) (name string, err error) {
		err = db.QueryRowContext(ctx, "select name from team where id = $1", req.Key).Scan(&name)
		return name, err
	})))
	check(d.Run(context.Background()))
}
