// Package daemon turns the environment and settle.yaml into a running process:
// a worker, routes, outbox relays and the HTTP server.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/capture/lookup"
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
	ready  []func() error // of the feeds

	// Rebuilds have other pools, so that slow ones cannot starve the relays and lookups.
	primaries map[string]*database.DB
	finder    *lookup.Finder
	relays    []*outbox.Relay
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
	if err := d.openPrimaries(); err != nil {
		d.Close()
		return nil, err
	}
	if err := errors.Join(d.addFeeds(), d.addWorker(metrics.WorkerHooks()), d.addServer(metrics)); err != nil {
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

func (d *Daemon) open(spec config.Database, url config.Secret, connections int) (*database.DB, error) {
	open := database.Open
	if url == spec.URL {
		open = database.OpenPrimary
	}
	db, err := open(string(url), connections)
	if err != nil {
		return nil, fmt.Errorf("databases.%s: %w", spec.Name, err)
	}
	d.pools = append(d.pools, db)
	return db, nil
}

func (d *Daemon) openPrimaries() (err error) {
	d.primaries = map[string]*database.DB{}
	for _, spec := range d.File.Databases {
		if d.primaries[spec.Name], err = d.open(spec, spec.URL, outbox.Connections); err != nil {
			return err
		}
	}
	d.finder = lookup.NewFinder(d.primaries)
	return nil
}

func (d *Daemon) openSources() (map[string]source, error) {
	sources := map[string]source{}
	for _, spec := range d.File.Databases {
		db, err := d.open(spec, cmp.Or(spec.Replica, spec.URL), spec.MaxConnections)
		if err != nil {
			return nil, err
		}
		s := source{DB: db}
		if spec.Replica != "" && spec.Replica != spec.URL {
			s.replica = database.NewReplica(d.primaries[spec.Name], db)
		}
		sources[spec.Name] = s
	}
	return sources, nil
}

func (d *Daemon) addWorker(hooks worker.Hooks) (err error) {
	d.worker, err = worker.New(d.rdb, worker.Options{
		Namespace:     d.Env.Namespace,
		Concurrency:   d.Env.Concurrency,
		RebuildMemory: int(d.Env.RebuildMemory),
		Lease:         d.Env.Lease,
		ShutdownGrace: cmp.Or(d.Env.ShutdownGrace, -1), // to the worker, zero is the default
		WaitReplicas:  d.Env.WaitReplicas,
		Finder:        d.finder.Find,
		Logger:        d.Log,
		Hooks:         hooks,
	})
	if err != nil {
		return err
	}
	sources, err := d.openSources()
	if err != nil {
		return err
	}
	for _, a := range d.File.Aggregates {
		if err := d.addAggregate(a, sources); err != nil {
			return fmt.Errorf("aggregates.%s: %w", a.Name, err)
		}
	}
	return nil
}

func (d *Daemon) addAggregate(a config.Aggregate, sources map[string]source) error {
	handler, err := handlerOf(a, sources)
	if err != nil {
		return err
	}
	policies := policiesOf(a)
	if a.SQL != nil {
		policies = append(policies, worker.Database(sources[a.SQL.Database].DB.DB)) // tracing hides the handler's own
	}
	if warm := a.Policy.WarmQuery; warm != nil {
		policies = append(policies, warmPolicy(d.primaries[warm.Database], warm.Query))
	}
	if feeding := slices.DeleteFunc(slices.Clone(d.relays), func(r *outbox.Relay) bool { return !r.Feeds(a.Name) }); len(feeding) > 0 {
		vet, err := vetPolicy(a, feeding)
		if err != nil {
			return err
		}
		policies = append(policies, vet)
	}
	return d.worker.Register(a.Name, d.Tracing.Wrap(handler), policies...)
}

func (d *Daemon) addFeeds() error {
	var faults []error
	c := NewClient(d.rdb, d.Env)

	router := routes.New(c, routes.Options{Finder: d.finder.Find, Logger: d.Log})
	for _, r := range d.File.Routes {
		source := routes.Stream(r.Stream)
		if r.Channel != "" {
			source = routes.Channel(r.Channel)
		}
		faults = append(faults, router.Add(routes.Route{Name: r.Name, Source: source, When: r.When, Invalidate: r.Invalidate}))
	}
	d.feeds, d.ready = append(d.feeds, router.Run), append(d.ready, router.Ready)

	for _, db := range d.File.Databases {
		spec, hasOutbox, err := OutboxSpec(d.File, db.Name)
		if faults = append(faults, err); hasOutbox {
			relay := outbox.NewRelay(db.Name, d.primaries[db.Name], spec, d.finder, c, d.Log)
			d.relays, d.feeds, d.ready = append(d.relays, relay), append(d.feeds, relay.Run), append(d.ready, relay.Ready)
		}
	}
	return errors.Join(faults...)
}

func (d *Daemon) addServer(metrics *telemetry.Metrics) (err error) {
	d.server, err = server.New(d.rdb, server.Options{
		Namespace:     d.Env.Namespace,
		WaitReplicas:  d.Env.WaitReplicas,
		Token:         string(d.Env.Token),
		GrantSecrets:  reveal(d.Env.GrantSecrets),
		CORSOrigins:   d.Env.CORSOrigins,
		Ready:         d.checkReady,
		GrantAudience: d.Env.GrantAudience,
		Metrics:       metrics.Handler(),
		Hooks:         metrics.ServerHooks(),
		Logger:        d.Log,
	})
	return err
}

func (d *Daemon) checkReady() error {
	err := d.worker.Ready()
	for _, ready := range d.ready {
		err = cmp.Or(err, ready())
	}
	return err
}
