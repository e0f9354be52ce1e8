package daemon

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/settle/settle/config"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/parts"
	"github.com/settle/settle/worker"
)

// Follow gives its handler to an aggregate that has "code" in the file. The handler must read through [Daemon.DB] or
// [Daemon.Pool], with the context that it is given. Any change to what it has read then invalidates its key.
// The policies come after the file's. Call it before [Daemon.Run].
func (d *Daemon) Follow(aggregate string, h handlers.Handler, policies ...worker.Policy) error {
	i := slices.IndexFunc(d.file.Aggregates, func(a config.Aggregate) bool { return a.Name == aggregate && a.IsInGo() })
	if i < 0 {
		return fmt.Errorf("%w: the file has no aggregate %q with code: {follow: DATABASE}", event.ErrInvalid, aggregate)
	}
	return d.register(d.file.Aggregates[i], d.followed(d.file.Aggregates[i], parts.Recorded(h)), policies...)
}

func (d *Daemon) followed(a config.Aggregate, code parts.Reporting) handlers.Handler {
	return parts.Followed(code, d.relays[a.Code.Database])
}

// Pool returns a pool on the primary of the file's database, for followed handlers. It refuses a statement
// whose context is not a rebuild's with [ErrUnrecorded]. It connects when it is first used, and Run closes it.
func (d *Daemon) Pool(name string) (*pgxpool.Pool, error) {
	if pool := d.pools[name]; pool != nil {
		return pool, nil
	}
	i := slices.IndexFunc(d.file.Databases, func(db config.Database) bool { return db.Name == name })
	if i < 0 || d.databases.Primaries[name].Dialect != database.Postgres {
		return nil, fmt.Errorf("%w: the file has no PostgreSQL database %q", event.ErrInvalid, name)
	}
	settings, err := pgxpool.ParseConfig(d.databases.Primaries[name].DSN())
	if err != nil {
		return nil, fmt.Errorf("databases.%s: %w", name, err)
	}
	settings.MaxConns = int32(min(cmp.Or(d.file.Databases[i].MaxConnections, database.DefaultMaxConnections), math.MaxInt32)) //nolint:gosec // it is capped
	settings.ConnConfig.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	settings.ConnConfig.Tracer = recorder{database: settings.ConnConfig.Database}
	d.pools[name], err = pgxpool.NewWithConfig(context.Background(), settings)
	return d.pools[name], err
}

// DB is [Daemon.Pool] for database/sql, and so for sqlc, GORM and the like.
func (d *Daemon) DB(name string) (*sql.DB, error) {
	pool, err := d.Pool(name)
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(connector{stdlib.GetPoolConnector(pool)})
	db.SetMaxIdleConns(0) // the pool keeps them
	d.dbs = append(d.dbs, db)
	return db, nil
}

func (d *Daemon) close() {
	for _, db := range d.dbs {
		_ = db.Close()
	}
	d.closePools()
	d.databases.Close()
}

// closePools gives up on a pool that waits for a hung handler's connection. That one closes when the handler returns.
func (d *Daemon) closePools() {
	const patience = time.Second
	closed := make(chan struct{}, len(d.pools))
	for _, pool := range d.pools {
		go func() {
			pool.Close()
			closed <- struct{}{}
		}()
	}
	tooLate := time.After(patience)
	for range d.pools {
		select {
		case <-closed:
		case <-tooLate:
			return
		}
	}
}
