package process

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/config"
)

// Run runs the daemon until ctx ends or a part fails, and then drains it.
func (p *Process) Run(ctx context.Context) error {
	listener, err := listen(ctx, p.Env)
	if err != nil {
		return err
	}
	defer listener.Close()
	p.Log.Info().Str("addr", listener.Addr().String()).Str("redis", RedisAddr(p.Env)).
		Int("aggregates", len(p.File.Aggregates)).Msg("listening")

	running, ctx := errgroup.WithContext(ctx)
	// The server outlasts the worker: a rebuild that is draining may have readers
	// here, or read other values itself.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	running.Go(func() error { return p.server.Serve(serving, listener) })
	running.Go(func() error {
		defer stopServing()
		return p.daemon.Run(ctx)
	})

	<-ctx.Done()
	p.Log.Info().Stringer("grace", p.Env.ShutdownGrace).Msg("draining")
	p.server.Close() // watchers move to another node now
	if err := running.Wait(); err != nil {
		return err
	}
	p.Log.Info().Msg("stopped")
	return nil
}

func listen(ctx context.Context, env config.Env) (net.Listener, error) {
	if err := CheckExposure(env); err != nil {
		return nil, err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", env.HTTPAddr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("SETTLE_HTTP_ADDR: %s is taken; name another port, or port 0 for any free one", env.HTTPAddr)
	} else if err != nil {
		return nil, fmt.Errorf("SETTLE_HTTP_ADDR: %w", err)
	}
	return listener, nil
}

// CheckExposure refuses to offer the API to the network with no credential.
func CheckExposure(env config.Env) error {
	if env.Token == "" && !isLoopback(env.HTTPAddr) {
		return fmt.Errorf("SETTLE_HTTP_ADDR: %q is not a loopback address, so it needs SETTLE_TOKEN", env.HTTPAddr)
	}
	return nil
}
