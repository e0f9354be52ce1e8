package server

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// route does without http.ServeMux, which would redirect keys that hold "//" or "..".
func (s *Server) route(w http.ResponseWriter, r *http.Request) {
	path := "/" + strings.TrimPrefix(r.URL.Path, "/")
	var aggregate, key string
	if parts := strings.SplitN(path, "/", 5); len(parts) > 3 {
		path, aggregate = strings.Join(parts[:3], "/")+"/", parts[3]
		key = strings.Join(parts[4:], "")
	}

	var (
		method  = http.MethodGet
		operate bool
		handle  http.HandlerFunc
	)
	switch {
	case path == "/healthz":
		handle = func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }
	case path == "/readyz":
		handle = s.ready
	case path == "/v1/values/":
		handle = func(w http.ResponseWriter, r *http.Request) { s.value(w, r, aggregate, key) }
	case path == "/v1/values":
		method, handle = http.MethodPost, s.values
	case path == "/v1/watch":
		handle = s.watch
		if r.Method == http.MethodPost {
			method = http.MethodPost
		}
	case path == "/v1/settle.js":
		handle = serveModule
	case path == "/v1/invalidations":
		method, handle = http.MethodPost, s.invalidate
	case path == "/v1/status":
		operate, handle = true, s.status
	case path == "/v1/inspect/":
		operate, handle = true, func(w http.ResponseWriter, r *http.Request) { s.inspect(w, r, aggregate, key) }
	case path == "/v1/failing/" && key == "":
		operate, handle = true, func(w http.ResponseWriter, r *http.Request) { s.failing(w, r, aggregate) }
	case path == "/metrics" && s.opts.Metrics != nil:
		operate, handle = true, s.opts.Metrics.ServeHTTP
	case path == "/":
		operate, handle = true, s.dashboard.ServeHTTP
	default:
		s.fail(w, r, problemNoRoute.with("there is no such route"))
		return
	}

	if r.Method != method && (r.Method != http.MethodHead || method != http.MethodGet) {
		allowed := strings.Replace(method, http.MethodGet, "GET, HEAD", 1)
		if path == "/v1/watch" {
			allowed += ", POST"
		}
		w.Header().Set("Allow", allowed)
		s.fail(w, r, problemMethod.with("use %s", method))
		return
	}
	if operate {
		who, err := s.identify(r)
		if err == nil {
			err = who.may(Access{Action: Operate, Aggregate: aggregate, Key: key})
		}
		if err != nil {
			refuse := s.fail
			if path == "/" {
				refuse = s.refuseDashboard
			}
			refuse(w, r, err)
			return
		}
	}
	handle(w, r)
}

// refuseDashboard asks for a password, since a browser can send no bearer token.
func (s *Server) refuseDashboard(w http.ResponseWriter, r *http.Request, err error) {
	w.Header().Add("WWW-Authenticate", `Basic realm="Settle: any name, and the token as password", charset="UTF-8"`)
	switch p := problemOf(err); {
	case !strings.Contains(r.Header.Get("Accept"), "text/html"):
		s.fail(w, r, err)
	case p.Status == http.StatusUnauthorized:
		http.Error(w, "Settle's dashboard needs a sign-in. Reload this page, and give any name, with SETTLE_TOKEN as the password.", p.Status)
	default:
		http.Error(w, "Settle refuses to show its dashboard: "+p.Detail, p.Status)
	}
}

func (s *Server) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), time.Second)
	defer cancel()
	// Anyone may ask, so the answer gives no address or other detail.
	switch {
	case s.store.Redis().Ping(ctx).Err() != nil:
		s.fail(w, r, problemUnavailable.with("Redis is unreachable"))
	case s.opts.Ready != nil && s.opts.Ready() != nil:
		s.fail(w, r, problemUnavailable.with("events are not flowing: the worker is starting, stopping or cannot reach Redis"))
	default:
		_, _ = fmt.Fprintln(w, "ok")
	}
}
