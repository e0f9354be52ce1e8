// Package daemon runs a settle.yaml inside a Go program: its aggregates, its routes, and the relays
// of its outboxes, and so its followed queries. `settle run` is this package and an HTTP server.
//
// It opens no port; mount the package server for that. It is the one package that links the SQL drivers.
package daemon

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/config"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/capture/relay"
	_ "github.com/settle/settle/internal/database/drivers" // for the file's databases
	"github.com/settle/settle/internal/parts"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/worker"
	"github.com/settle/settle/worker/routes"
)

// A Daemon is one replica of all that a file describes.
type Daemon struct {
	file      *config.File
	databases *parts.Databases
	worker    *worker.Worker
	router    *routes.Router
	relays    map[string]*relay.Relay // by database

	// For followed handlers:
	pools map[string]*pgxpool.Pool
	dbs   []*sql.DB
}

// New returns a Daemon. It connects to nothing, so that a program starts while Redis or a database
// is down. It never closes rdb. Unless opts has a Finder, lookups run on the file's databases.
func New(rdb redis.UniversalClient, file *config.File, opts worker.Options) (*Daemon, error) {
	if file == nil {
		return nil, fmt.Errorf("%w: the file is nil", event.ErrInvalid)
	}
	databases, err := parts.Open(file)
	if err != nil {
		return nil, err
	}
	if opts.Finder == nil {
		opts.Finder = databases.Finder.Find
	}
	d := &Daemon{file: file, databases: databases, relays: map[string]*relay.Relay{}, pools: map[string]*pgxpool.Pool{}}
	if d.worker, err = worker.New(rdb, opts); err == nil {
		c := client.New(rdb, client.Namespace(opts.Namespace), client.WaitReplicas(opts.WaitReplicas))
		err = errors.Join(d.addRoutes(c, file, opts), d.addRelays(c, file, opts), d.addAggregates(file))
	}
	if err != nil {
		databases.Close()
		return nil, err
	}
	return d, nil
}

func (d *Daemon) addRoutes(c *client.Client, file *config.File, opts worker.Options) (err error) {
	d.router = routes.New(c, routes.Options{Finder: opts.Finder, Beside: parts.Names(file), Logger: opts.Logger})
	for _, r := range file.Routes {
		source := routes.Stream(r.Stream)
		if r.Channel != "" {
			source = routes.Channel(r.Channel)
		}
		err = errors.Join(err, d.router.Add(routes.Route{Name: r.Name, Source: source, When: r.When, Invalidate: r.Invalidate}))
	}
	return err
}

func (d *Daemon) addRelays(c *client.Client, file *config.File, opts worker.Options) (faults error) {
	for _, db := range file.Databases {
		spec, hasOutbox, err := parts.OutboxSpec(file, db.Name)
		faults = errors.Join(faults, err)
		if hasOutbox {
			to := relay.Destination{Store: store.New(c.Redis(), c.Namespace()), Emit: c.Emit}
			d.relays[db.Name] = relay.New(db.Name, d.databases.Primaries[db.Name], spec, d.databases.Finder, to, opts.Logger)
		}
	}
	return faults
}

func (d *Daemon) addAggregates(file *config.File) error {
	for _, a := range file.Aggregates {
		if a.IsInGo() {
			continue
		}
		handler, err := d.databases.Handler(a)
		if err != nil {
			return fmt.Errorf("aggregates.%s: %w", a.Name, err)
		}
		if a.Code != nil {
			handler = d.followed(a, parts.Endpoint(handler))
		}
		if err := d.register(a, handler); err != nil {
			return err
		}
	}
	return nil
}

func (d *Daemon) register(a config.Aggregate, h handlers.Handler, more ...worker.Policy) error {
	policies, err := d.databases.Policies(a, d.relays)
	if err == nil {
		err = d.worker.Register(a.Name, h, append(policies, more...)...)
	}
	if err != nil {
		return fmt.Errorf("aggregates.%s: %w", a.Name, err)
	}
	return nil
}

// Worker returns the worker of the file's aggregates. Give it handlers of your own before [Daemon.Run].
func (d *Daemon) Worker() *worker.Worker { return d.worker }

// Run works until ctx ends or a part fails, lets running rebuilds finish, and closes the
// connections to the file's databases. A Daemon runs only once.
func (d *Daemon) Run(ctx context.Context) error {
	defer d.close()
	running, ctx := errgroup.WithContext(ctx)
	running.Go(func() error { return d.worker.Run(ctx) })
	running.Go(func() error { return d.router.Run(ctx) })
	for _, r := range d.relays {
		running.Go(func() error { return r.Run(ctx) })
	}
	return running.Wait()
}

// Ready returns nil while the Daemon runs and changes flow, or else the reason.
func (d *Daemon) Ready() error {
	err := cmp.Or(d.worker.Ready(), d.router.Ready())
	for _, name := range slices.Sorted(maps.Keys(d.relays)) {
		err = cmp.Or(err, d.relays[name].Ready())
	}
	return err
}
