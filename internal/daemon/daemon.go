// Package daemon turns the environment and settle.yaml into a running process:
// a worker, routes, outbox relays and the HTTP server.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/outbox"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/telemetry"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
	"github.com/settle/settle/worker/routes"
)

// Settings are all that a Daemon is made of.
type Settings struct {
	Env     config.Env
	File    *config.File
	Log     zerolog.Logger
	Tracing telemetry.Tracing
}

// A Daemon is the parts of one process.
type Daemon struct {
	Settings
	rdb    redis.UniversalClient
	worker *worker.Worker
	server *server.Server
	feeds  []func(context.Context) error // the routes and the relays
	pools  []io.Closer
}

// New makes the parts and connects to nothing, so that a daemon starts, and
// answers its probes, while Redis or a database is down.
func New(s Settings) (*Daemon, error) {
	rdb, err := NewRedis(s.Env)
	if err != nil {
		return nil, err
	}
	d := &Daemon{Settings: s, rdb: rdb, pools: []io.Closer{rdb}}
	metrics := telemetry.NewMetrics(store.New(rdb, s.Env.Namespace), Names(s.File), s.Log)
	if err := errors.Join(d.addWorker(metrics.WorkerHooks()), d.addFeeds(), d.addServer(metrics)); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// Close closes the connections.
func (d *Daemon) Close() {
	for _, pool := range d.pools {
		_ = pool.Close()
	}
}

// Names lists file's aggregates.
func Names(file *config.File) []string {
	names := make([]string, len(file.Aggregates))
	for i, a := range file.Aggregates {
		names[i] = a.Name
	}
	return names
}

func (d *Daemon) open(spec config.Database, connections int) (*database.DB, error) {
	db, err := database.Open(string(spec.URL), connections)
	if err != nil {
		return nil, fmt.Errorf("databases.%s: %w", spec.Name, err)
	}
	d.pools = append(d.pools, db)
	return db, nil
}

func (d *Daemon) addWorker(hooks worker.Hooks) (err error) {
	d.worker, err = worker.New(d.rdb, worker.Options{
		Namespace:     d.Env.Namespace,
		Concurrency:   d.Env.Concurrency,
		Lease:         d.Env.Lease,
		ShutdownGrace: cmp.Or(d.Env.ShutdownGrace, -1), // to the worker, zero is the default
		WaitReplicas:  d.Env.WaitReplicas,
		Logger:        d.Log,
		Hooks:         hooks,
	})
	if err != nil {
		return err
	}
	databases := map[string]*database.DB{}
	for _, spec := range d.File.Databases {
		if databases[spec.Name], err = d.open(spec, spec.MaxConnections); err != nil {
			return err
		}
	}
	for _, a := range d.File.Aggregates {
		handler, err := handlerOf(a, databases)
		if err != nil {
			return fmt.Errorf("aggregates.%s: %w", a.Name, err)
		}
		d.worker.Handle(a.Name, d.Tracing.Wrap(handler), policiesOf(a)...)
	}
	return nil
}

func (d *Daemon) addFeeds() error {
	var faults []error
	c := NewClient(d.rdb, d.Env)

	router := routes.New(c, routes.Options{Logger: d.Log})
	for _, r := range d.File.Routes {
		source := routes.Stream(r.Stream)
		if r.Channel != "" {
			source = routes.Channel(r.Channel)
		}
		faults = append(faults, router.Add(routes.Route{Name: r.Name, Source: source, When: r.When, Invalidate: r.Invalidate}))
	}
	d.feeds = append(d.feeds, router.Run)

	for _, spec := range d.File.Databases {
		box, ok := outboxOf(d.File, spec.Name)
		if !ok {
			continue
		}
		triggers := Triggers(box)
		for _, trigger := range triggers {
			faults = append(faults, trigger.Validate())
		}
		// A pool of its own, so that slow rebuilds cannot starve the relay.
		db, err := d.open(spec, outbox.Connections)
		if err != nil {
			return err
		}
		d.feeds = append(d.feeds, outbox.NewRelay(spec.Name, db, triggers, c, d.Log).Run)
	}
	return errors.Join(faults...)
}

func (d *Daemon) addServer(metrics *telemetry.Metrics) (err error) {
	d.server, err = server.New(d.rdb, server.Options{
		Namespace:    d.Env.Namespace,
		WaitReplicas: d.Env.WaitReplicas,
		Token:        string(d.Env.Token),
		GrantSecrets: reveal(d.Env.GrantSecrets),
		CORSOrigins:  d.Env.CORSOrigins,
		Ready:        func() error { return d.worker.Ready() },
		Metrics:      metrics.Handler(),
		Hooks:        metrics.ServerHooks(),
		Logger:       d.Log,
	})
	return err
}
