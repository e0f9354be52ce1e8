package demo

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/server"
)

//go:embed page
var page embed.FS

const writeTimeout = 10 * time.Second

// Listen listens on addr for [Demo.Serve]. The page's buttons ask for no
// credential, so addr must be on loopback.
func Listen(ctx context.Context, addr string) (net.Listener, error) {
	if !isLoopback(addr) {
		return nil, fmt.Errorf("%s is not a loopback address, and the demo's page has no login; write 127.0.0.1:8470", addr)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", addr)
}

// Serve serves the scoreboard and Settle's HTTP API until ctx ends.
func (d *Demo) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	api, err := server.New(d.rdb, server.Options{Namespace: namespace, Logger: d.log})
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("/", api)
	mux.Handle("/settle/", http.StripPrefix("/settle", api)) // for its dashboard, as the scoreboard has "/"
	mux.Handle("GET /{$}", guard(serveFile))
	mux.Handle("GET /demo/{file}", guard(serveFile))
	mux.Handle("GET /demo/activity", guard(d.serveActivity))
	mux.Handle("POST /demo/leave", guard(d.serveLeave))
	mux.Handle("POST /demo/burst", guard(button(d.Contest.Burst)))
	mux.Handle("POST /demo/kill", guard(button(d.fleet.kill)))

	web := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	err = web.Serve(listener)
	api.Close()
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// guard keeps foreign pages out: by Origin those that post to this address, and
// by Host those that point a name of their own at it.
func guard(next http.HandlerFunc) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback(r.Host) {
			http.Error(w, "the demo answers only to localhost and loopback addresses", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'self'; base-uri 'none'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-cache")
		next(w, r)
	}))
}

func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

func serveFile(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, page, path.Join("page", r.PathValue("file")))
}

// serveActivity streams the counts and the workers' states. The boards do not
// come this way, but through /v1/watch.
func (d *Demo) serveActivity(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("X-Accel-Buffering", "no")
	if id := r.URL.Query().Get("page"); id != "" {
		d.audience.join(id)
	}
	stream := http.NewResponseController(w)
	for range wake.Every(r.Context(), frameTime) {
		data, err := json.Marshal(d.activity())
		if err != nil {
			return
		}
		_ = stream.SetWriteDeadline(time.Now().Add(writeTimeout))
		if _, err := fmt.Fprintf(w, "retry: 1000\ndata: %s\n\n", data); err != nil || stream.Flush() != nil {
			return
		}
	}
}

func (d *Demo) serveLeave(w http.ResponseWriter, r *http.Request) {
	d.audience.leave(r.URL.Query().Get("page"))
	w.WriteHeader(http.StatusNoContent)
}

func button(press func(context.Context) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), patience)
		defer cancel()
		switch err := press(ctx); {
		case err == nil:
			w.WriteHeader(http.StatusNoContent)
		case errors.Is(err, errOver), errors.Is(err, errAllKilled):
			http.Error(w, err.Error(), http.StatusConflict)
		default:
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
}
