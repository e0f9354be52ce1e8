package daemon_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/client"
	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

const settleYAML = `
databases:
  main: sqlite:${DB}
aggregates:
  solves:
    debounce: 10ms
    sql: {database: main, query: "select count(*) from solves where contest = $1", args: ["{key}"], result: value}
    on_change: [{aggregate: banner, key: "{key}"}]
outbox:
  - database: main
    triggers: [{table: solves, invalidate: [{aggregate: solves, key: "{contest}"}]}]
`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "settle")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	path, environ := filepath.Join(dir, "settle.yaml"), []string{"DB=" + filepath.Join(dir, "app.db")}
	check(os.WriteFile(path, []byte(settleYAML), 0o600))
	db, err := sql.Open("sqlite", filepath.Join(dir, "app.db")+"?_pragma=busy_timeout(5000)&_pragma=journal_mode(wal)")
	check(err)
	defer func() { check(db.Close()) }()
	server, err := miniredis.Run()
	check(err)
	defer server.Close()
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { check(rdb.Close()) }()
	ctx, stop := context.WithCancel(context.Background())
	_, err = db.ExecContext(ctx, "create table solves (contest integer)")
	check(err)
	c, stopped := client.New(rdb), make(chan error)
	loadBanner := func(ctx context.Context, req handlers.Request) (string, error) {
		solves, err := client.GetJSON[int](ctx, c, "solves", req.Key)
		return fmt.Sprint(solves, " solved"), err
	}

	file, err := config.Load(path, environ)
	check(err)
	script, _, err := daemon.InstallSQL(ctx, file, "main") // for your migrations
	check(err)
	_, err = db.ExecContext(ctx, script)
	check(err)

	d, err := daemon.New(rdb, file, worker.Options{})
	check(err)
	d.Worker().Handle("banner", handlers.JSON(loadBanner)) // beside the file's aggregates
	go func() { stopped <- d.Run(ctx) }()

	for d.Ready() != nil {
		time.Sleep(10 * time.Millisecond)
	}
	for range 2 {
		_, err = db.ExecContext(ctx, "insert into solves values (42)")
		check(err)
		banner, err := client.GetJSON[string](ctx, c, "banner", "42", client.Settled())
		check(err)
		fmt.Println(banner)
	}
	stop()
	check(<-stopped)
	// Output:
	// 1 solved
	// 2 solved
}
