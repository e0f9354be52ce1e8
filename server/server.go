// Package server is Settle's HTTP API: values, invalidations, live updates over
// SSE, status and the dashboard. Any node answers for any aggregate of the fleet.
// docs/http.md describes the routes.
//
// A [Server] is an [http.Handler], so an app can mount it under a path of its own
// with [http.StripPrefix], and decide who may do what with [Options.Authorize].
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/rs/cors"
	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/keep"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/dashboard"
	"github.com/settle/settle/internal/store"
)

// Options configure a [Server]. With neither Token nor Authorize it serves anyone
// who addresses it as localhost, and no foreign web page.
type Options struct {
	// Namespace is the prefix of every Redis key. The default is "settle".
	Namespace string
	// WaitReplicas is how many replicas must hold an invalidation before it is accepted.
	WaitReplicas int
	// Token is the bearer token for everything but public reads and the probes.
	Token string
	// GrantSecrets verify grants. Give two while rotating.
	GrantSecrets []string
	// GrantAudience, if set, must be in a grant's aud, so that a token for another service is refused.
	GrantAudience string
	// Authorize may allow what no token, grant or public policy does. A stream is
	// judged once, as it opens, so it outlasts a sign-out.
	Authorize func(r *http.Request, access Access) bool
	// CORSOrigins are the origins whose pages may call the API, or "*".
	CORSOrigins []string
	// MaxWatchers caps the open SSE streams: 20,000 by default.
	MaxWatchers int
	// Ready is asked by /readyz, which also pings Redis. A worker's Ready fits.
	Ready func() error
	// Metrics answers /metrics.
	Metrics http.Handler
	// Logger logs nothing by default.
	Logger zerolog.Logger
	Hooks  Hooks
}

// Hooks report a server's activity, for metrics. They must be quick. Any may be nil.
type Hooks struct {
	// Read is called for each read of a value, with "fresh", "stale", "absent",
	// "timeout", "failed", "refused" or "error".
	Read func(aggregate, result string)
	// Watchers is called with 1 when a stream opens, and -1 when it closes.
	Watchers func(aggregate string, delta int)
}

// A Server answers HTTP requests for one namespace.
type Server struct {
	opts      Options
	store     *store.Store
	client    *client.Client
	catalog   *catalog
	cors      *cors.Cors // nil with no origins
	dashboard http.Handler
	frames    *frames
	gzipped   *gzipCache
	watchers  atomic.Int64
	open      context.Context // ends with Close
	close     context.CancelFunc
}

// valuesBytes bounds the values that a Server keeps for its readers.
const valuesBytes = 64 << 20

// New returns a Server. It never closes rdb.
func New(rdb redis.UniversalClient, opts Options) (*Server, error) {
	if err := errors.Join(keyspace.CheckNamespace(opts.Namespace), checkAccessOptions(opts)); err != nil {
		return nil, err
	}
	if opts.MaxWatchers < 0 {
		return nil, fmt.Errorf("%w: MaxWatchers is %d; give a cap, or 0 for the default", event.ErrInvalid, opts.MaxWatchers)
	}
	opts.MaxWatchers = cmp.Or(opts.MaxWatchers, 20_000)
	s := &Server{
		opts: opts, store: store.New(rdb, opts.Namespace), dashboard: dashboard.Handler(),
		client:  client.New(rdb, client.Namespace(opts.Namespace), client.WaitReplicas(opts.WaitReplicas), client.ShareReads(keep.UpTo(valuesBytes))),
		gzipped: newGzipCache(),
		frames:  newFrames(),
	}
	s.catalog = &catalog{store: s.store}
	s.open, s.close = context.WithCancel(context.Background())
	if len(opts.CORSOrigins) > 0 {
		s.cors = cors.New(cors.Options{
			AllowedOrigins: opts.CORSOrigins,
			AllowedHeaders: []string{"Authorization", "Content-Type", "If-None-Match", "Last-Event-ID", "Traceparent"},
			ExposedHeaders: []string{"ETag", "Retry-After", "Settle-Version", "Settle-Built-At", "Settle-Stale", "Settle-As-Of", "Settle-Unproved"},
			MaxAge:         600,
		})
	}
	return s, nil
}

// ServeHTTP answers one request.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if s.cors != nil {
		s.cors.ServeHTTP(w, r, s.route)
	} else {
		s.route(w, r)
	}
}

// Close ends the open SSE streams, and tells new ones to come back later. All
// other routes go on working. Call it before shutting down an http.Server of your own.
func (s *Server) Close() { s.close() }

// Serve answers on listener until ctx ends, then gives requests a few seconds to
// finish. It refuses an address other than loopback unless there is a Token or Authorize.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	if tcp, ok := listener.Addr().(*net.TCPAddr); ok && !tcp.IP.IsLoopback() && s.isOpen() {
		return errors.Join(fmt.Errorf("%s is not a loopback address, so it needs a token (SETTLE_TOKEN)", tcp), listener.Close())
	}
	srv := &http.Server{
		Handler:           s,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      30 * time.Second, // waits and streams move their own deadlines
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    512 << 10, // a watch of the most and longest keys, escaped
	}
	ended := make(chan error, 1)
	go func() { ended <- srv.Serve(listener) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	s.Close()
	drain, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if srv.Shutdown(drain) != nil {
		_ = srv.Close()
	}
	if err := <-ended; !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}
