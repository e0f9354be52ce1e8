// Signup creates one account for each id, in a table that has no unique index.
package main

import (
	"cmp"
	"context"
	"database/sql"
	"log"
	"net/http"
	"os"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/lockmgr"
)

func main() { log.Fatal(run()) }

func run() error {
	db, err := sql.Open("pgx", os.Getenv("DATABASE_URL"))
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(schema); err != nil {
		return err
	}
	rdb := redis.NewClient(&redis.Options{Addr: cmp.Or(os.Getenv("REDIS_ADDR"), "127.0.0.1:6379")})
	defer rdb.Close()

	app := &service{db: db, locks: lockmgr.New(rdb), verify: func(context.Context) error {
		time.Sleep(20 * time.Millisecond) // stands in for a call to an identity provider
		return nil
	}}
	server := &http.Server{Addr: "127.0.0.1:8080", Handler: app.routes(), ReadHeaderTimeout: 10 * time.Second}
	log.Print("listening on ", server.Addr)
	return server.ListenAndServe()
}
