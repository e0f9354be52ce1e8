// Package demo is "settle demo": a capture-the-flag contest whose scoreboard
// Settle keeps fresh. Only the players are simulated. The workers, the client
// and the HTTP server are the real ones, on embedded Redis and SQLite.
//
// contest.go is what an app would write, and fleet.go what a worker would.
package demo

import (
	"context"
	"os"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/embedded"
	"github.com/settle/settle/internal/store"
)

const namespace = "settle"

// A Demo is a contest, its Redis and its workers.
type Demo struct {
	Contest *Contest

	log      zerolog.Logger
	rdb      *redis.Client
	client   *client.Client
	store    *store.Store
	fleet    *fleet
	tally    *tally
	audience audience
	cleanups []func()
}

// Start returns a Demo whose workers are ready and whose contest is empty.
func Start(ctx context.Context, log zerolog.Logger) (*Demo, error) {
	d := &Demo{log: log, tally: newTally()}
	if err := d.start(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func (d *Demo) start(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "settle-demo-")
	if err != nil {
		return err
	}
	d.onClose(func() { _ = os.RemoveAll(dir) })

	db, err := openDatabase(ctx, dir)
	if err != nil {
		return err
	}
	d.onClose(func() { _ = db.Close() })

	server, err := embedded.Listen("127.0.0.1:0")
	if err != nil {
		return err
	}
	d.onClose(server.Close)

	d.rdb = redis.NewClient(&redis.Options{Addr: server.Addr()})
	d.onClose(func() { _ = d.rdb.Close() })
	d.client = client.New(d.rdb, client.Namespace(namespace))
	d.store = store.New(d.rdb, namespace)
	d.Contest = &Contest{db: db, client: d.client, tally: d.tally}

	if d.fleet, err = startFleet(server.Addr(), db, d.tally, d.log); err != nil {
		return err
	}
	d.onClose(d.fleet.stop)
	if err := d.fleet.awaitReady(ctx); err != nil {
		return err
	}
	return d.Contest.Do(ctx, begin, "")
}

func (d *Demo) onClose(cleanup func()) { d.cleanups = append(d.cleanups, cleanup) }

// Close stops everything, and removes the database.
func (d *Demo) Close() {
	for _, cleanup := range slices.Backward(d.cleanups) {
		cleanup()
	}
	d.cleanups = nil
}
