package dashboard_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

const token = "a-long-enough-token-for-a-test"

// A site is the page in a browser, with the means to put its fleet into a state.
type site struct {
	*testenv.Browser
	t      *testing.T
	rdb    redis.UniversalClient
	polls  atomic.Int64
	silent atomic.Bool // requests are taken, and never answered
}

func newSite(t *testing.T) *site {
	t.Parallel()
	return &site{Browser: testenv.StartBrowser(t), t: t}
}

// open serves the page under a path, and opens it with the token as the password.
func (s *site) open(rdb redis.UniversalClient) {
	api, err := server.New(rdb, server.Options{Token: token})
	require.NoError(s.t, err)
	front := httptest.NewServer(http.StripPrefix("/ops/settle", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v1/status" {
			s.polls.Add(1)
		}
		if s.silent.Load() {
			<-r.Context().Done()
			return
		}
		api.ServeHTTP(w, r)
	})))
	s.t.Cleanup(front.Close)
	s.rdb = rdb
	s.Open(strings.Replace(front.URL, "//", "//anyone:"+token+"@", 1) + "/ops/settle")
	s.shows("#summary", "namespace")
	s.do(`const real = setTimeout; window.setTimeout = (f, ms) => real(f, ms / 10)`) // polls come ten times as fast
	s.setHidden(false)
}

// run starts a worker, and waits until it is ready.
func (s *site) run(handle func(*worker.Worker)) (stop func()) {
	w, err := worker.New(s.rdb, worker.Options{})
	require.NoError(s.t, err)
	handle(w)
	ctx, cancel := context.WithCancel(s.t.Context())
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(s.t, w.Run(ctx)) })
	s.t.Cleanup(running.Wait)
	testenv.Until(s.t, "the worker is ready", func() bool { return w.Ready() == nil })
	return func() {
		cancel()
		running.Wait()
	}
}

func (s *site) invalidate(aggregate string, keys ...string) {
	for _, key := range keys {
		_, err := client.New(s.rdb).Invalidate(s.t.Context(), aggregate, key)
		require.NoError(s.t, err)
	}
}

func (s *site) do(statements string) {
	s.t.Helper()
	testenv.Eval[bool](s.Browser, "{"+statements+"; true}")
}

func (s *site) holds(expression string) bool { return testenv.Eval[bool](s.Browser, expression) }

// shows waits until some element that matches the selector holds the text.
func (s *site) shows(selector, text string) {
	s.t.Helper()
	s.Until(fmt.Sprintf("[...document.querySelectorAll(%q)].some(e => e.checkVisibility() && e.textContent.includes(%q))", selector, text))
}

// redraws waits until the page has drawn a status that it asked for after this call.
func (s *site) redraws() {
	polls := s.polls.Load()
	testenv.Until(s.t, "the page has polled again", func() bool { return s.polls.Load() > polls+1 })
}

func (s *site) hides(selector string) {
	s.t.Helper()
	s.Until(fmt.Sprintf("!document.querySelector(%q)?.checkVisibility()", selector))
}

func (s *site) fill(name, value string) {
	s.do(fmt.Sprintf("const e = document.querySelector('[name=%s]'); e.value = %q; e.dispatchEvent(new Event('input', {bubbles: true}))", name, value))
}

func (s *site) inspect(key string) {
	s.fill("key", key)
	s.Click("#inspect button")
}

// setHidden stands in for a change of tabs, which a headless browser does not have.
func (s *site) setHidden(hidden bool) {
	s.do(fmt.Sprintf(`Object.defineProperty(document, 'hidden', {value: %t, configurable: true});
		document.dispatchEvent(new Event('visibilitychange'))`, hidden))
}

// fits checks the narrowest screen, and leaves the window wide.
func (s *site) fits() {
	s.t.Helper()
	background := func(width int64, scheme string) string {
		s.Emulate(width, 700, scheme)
		require.LessOrEqual(s.t, testenv.Eval[int64](s.Browser, "document.documentElement.scrollWidth"), width, "the page scrolls sideways")
		return testenv.Eval[string](s.Browser, "getComputedStyle(document.body).backgroundColor")
	}
	require.NotEqual(s.t, background(320, "dark"), background(1200, "light"))
}

var succeed = handlers.JSON(func(_ context.Context, req handlers.Request) (int64, error) { return req.Fence, nil })

func fail(err error) handlers.Handler {
	return handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 0, err })
}
