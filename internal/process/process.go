// Package process turns the environment and settle.yaml into a running process: a daemon and its HTTP server.
// It also checks them.
package process

import (
	"cmp"
	"errors"

	"github.com/redis/go-redis/v9"
	"github.com/rs/zerolog"

	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/internal/parts"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/telemetry"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

// Settings are all that a Process is made of.
type Settings struct {
	Env     config.Env
	File    *config.File
	Log     zerolog.Logger
	Tracing telemetry.Tracing
}

// A Process is the parts of one.
type Process struct {
	Settings
	rdb    redis.UniversalClient
	daemon *daemon.Daemon
	server *server.Server
}

// New makes the parts and connects to nothing, so that a process starts, and
// answers its probes, while Redis or a database is down.
func New(s Settings) (*Process, error) {
	rdb, err := NewRedis(s.Env)
	if err != nil {
		return nil, err
	}
	p := &Process{Settings: s, rdb: rdb}
	metrics := telemetry.NewMetrics(store.New(rdb, s.Env.Namespace), parts.Names(s.File), s.Log)
	p.daemon, err = daemon.New(rdb, s.File, worker.Options{
		Namespace:     s.Env.Namespace,
		Concurrency:   s.Env.Concurrency,
		RebuildMemory: int(s.Env.RebuildMemory),
		Lease:         s.Env.Lease,
		ShutdownGrace: cmp.Or(s.Env.ShutdownGrace, -1), // to the worker, zero is the default
		WaitReplicas:  s.Env.WaitReplicas,
		Wrap:          s.Tracing.Wrap,
		Logger:        s.Log,
		Hooks:         metrics.WorkerHooks(),
	})
	if err = errors.Join(err, p.addServer(metrics)); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close closes the connections to Redis.
func (p *Process) Close() { _ = p.rdb.Close() }

func (p *Process) addServer(metrics *telemetry.Metrics) (err error) {
	p.server, err = server.New(p.rdb, server.Options{
		Namespace:     p.Env.Namespace,
		WaitReplicas:  p.Env.WaitReplicas,
		Token:         string(p.Env.Token),
		GrantSecrets:  parts.Reveal(p.Env.GrantSecrets),
		CORSOrigins:   p.Env.CORSOrigins,
		Ready:         func() error { return p.daemon.Ready() },
		GrantAudience: p.Env.GrantAudience,
		Metrics:       metrics.Handler(),
		Hooks:         metrics.ServerHooks(),
		Logger:        p.Log,
	})
	return err
}
