package daemon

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
func (d *Daemon) Run(ctx context.Context) error {
	listener, err := listen(ctx, d.Env)
	if err != nil {
		return err
	}
	defer listener.Close()
	d.Log.Info().Str("addr", listener.Addr().String()).Str("redis", RedisAddr(d.Env)).
		Int("aggregates", len(d.File.Aggregates)).Msg("listening")

	parts, ctx := errgroup.WithContext(ctx)
	// The server outlasts the worker: a rebuild that is draining may have readers
	// here, or read other values itself.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	defer stopServing()
	parts.Go(func() error { return d.server.Serve(serving, listener) })
	parts.Go(func() error {
		defer stopServing()
		return d.worker.Run(ctx)
	})
	for _, feed := range d.feeds {
		parts.Go(func() error { return feed(ctx) })
	}

	<-ctx.Done()
	d.Log.Info().Stringer("grace", d.Env.ShutdownGrace).Msg("draining")
	d.server.Close() // watchers move to another node now
	if err := parts.Wait(); err != nil {
		return err
	}
	d.Log.Info().Msg("stopped")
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
