package server_test

import (
	"context"
	"encoding/base64"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/server"
)

const (
	anEvent = `{"aggregate":"board","key":1}`
	foreign = "Origin: https://foreign.example"
)

func TestTokenGuardsAllButPublicReadsAndProbes(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{Token: token, Metrics: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})

	for _, path := range []string{"/v1/values/board/1", "/v1/watch?key=board/1", "/v1/watch?aggregate=board", "/healthz", "/readyz"} {
		require.Equal(t, http.StatusOK, n.open(http.MethodGet, path, nil, "Host: settle.example").StatusCode, path)
	}
	for _, path := range []string{
		"/v1/values/doc/1", "/v1/values/board/1?fresh=true", "/v1/watch?key=board/1&key=doc/1", "/v1/watch?aggregate=doc",
		"/v1/status", "/v1/inspect/board/1", "/v1/failing/board", "/metrics", "/",
	} {
		refused := n.get(path)
		refused.fails(401, "unauthorized")
		require.Contains(t, refused.header.Values("WWW-Authenticate"), "Bearer")
		n.get(path, bearer(token+"x")).fails(401, "unauthorized")
		require.Equal(t, http.StatusOK, n.open(http.MethodGet, path, nil, "Authorization: bearer "+token).StatusCode, path)
	}
	n.post(anEvent).fails(401, "unauthorized")
	n.post(anEvent, bearer(token)).receipts()
	n.get("/v1/values/secret-project").fails(401, "unauthorized") // as for one that exists
}

func TestDashboardPasswordServesNoForeignPageAndNoWrite(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{Token: token})
	password := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("me:"+token))

	require.Contains(t, n.get("/").header.Get("WWW-Authenticate"), "Basic")
	require.Equal(t, http.StatusOK, n.get("/v1/status", password).status)
	n.get("/v1/status", password, foreign).fails(403, "forbidden")
	n.post(anEvent, password).fails(401, "unauthorized")
}

func TestWithNoTokenAForeignPageCanNeitherReadNorWrite(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{})

	for _, header := range []string{
		foreign, "Origin: null", "Origin: http://127.0.0.1:1", "Sec-Fetch-Site: cross-site",
		"Host: rebound.example", "Host: localhost.rebound.example",
	} {
		for _, path := range []string{"/v1/values/board/1", "/v1/watch?key=board/1", "/v1/status", "/"} {
			n.get(path, header).fails(403, "forbidden")
		}
		n.post(anEvent, header).fails(403, "forbidden")
	}
	for _, header := range []string{"Origin: " + n.url, "Sec-Fetch-Site: none", "Host: LOCALHOST:8470", "Host: [::1]:8470"} {
		n.get("/v1/values/board/1", header).is("1")
		n.post(anEvent, header).receipts()
	}
}

func TestCORSAdmitsOnlyListedOrigins(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{CORSOrigins: []string{"https://app.example"}})
	const listed, allow = "Origin: https://app.example", "Access-Control-Allow-Origin"
	preflight := func(origin string) string {
		return n.do(http.MethodOptions, "/v1/invalidations", nil, origin,
			"Access-Control-Request-Method: POST", "Access-Control-Request-Headers: authorization,content-type").header.Get(allow)
	}

	read := n.get("/v1/values/board/1", listed).is("1")
	require.Equal(t, "https://app.example", read.header.Get(allow))
	require.Contains(t, read.header.Get("Access-Control-Expose-Headers"), "Settle-Stale")
	require.Equal(t, "https://app.example", preflight(listed))
	require.Empty(t, preflight(foreign))
	n.get("/v1/values/board/1", foreign).fails(403, "forbidden")
}

func TestAuthorizeDecidesUnderAMountedPath(t *testing.T) {
	t.Parallel()
	srv, err := server.New(startFleet(t).redis.Client(), server.Options{
		CORSOrigins: []string{"*"},
		Authorize: func(r *http.Request, access server.Access) bool {
			user, err := r.Cookie("user")
			return r.Header.Get("Authorization") == "Bearer app-admin" ||
				err == nil && access.Action != server.Operate && access.Key == user.Value
		},
	})
	require.NoError(t, err)
	mux := http.NewServeMux()
	mux.Handle("/live/", http.StripPrefix("/live", srv))
	app := httptest.NewServer(mux)
	defer app.Close()
	defer srv.Close()
	n := node{srv, t, app.URL + "/live"}
	const ann, own = "Cookie: user=ann", `{"aggregate":"doc","key":"ann"}`

	n.get("/v1/values/board/1").is("1")
	n.get("/v1/values/doc/ann", ann).is("ann")
	require.Equal(t, "ann", n.watch("key=doc/ann", ann).next().Key)
	n.post(own, ann).receipts()
	n.post(own, bearer("app-admin"), foreign).receipts()
	for _, path := range []string{"/v1/values/doc/bob", "/v1/watch?aggregate=doc", "/v1/inspect/doc/ann"} {
		n.get(path, ann).fails(403, "forbidden")
	}
	n.post("["+own+`,{"aggregate":"doc","prefix":"ann"}]`, ann).fails(403, "forbidden")
	n.post(own, ann, foreign).fails(403, "forbidden") // "*" does not lend the user's cookie to every page
}

// A fakeListener claims an address, and binds none.
type fakeListener struct {
	context.Context
	cancel context.CancelFunc
	ip     net.IP
}

func (l fakeListener) Accept() (net.Conn, error) { <-l.Done(); return nil, net.ErrClosed }
func (l fakeListener) Close() error              { l.cancel(); return nil }
func (l fakeListener) Addr() net.Addr            { return &net.TCPAddr{IP: l.ip, Port: 8470} }

func TestServeNeedsATokenBeyondLoopback(t *testing.T) {
	t.Parallel()
	ended, end := context.WithCancel(t.Context())
	end()
	serveOn := func(ip string, opts server.Options) error {
		srv, err := server.New(nil, opts)
		require.NoError(t, err)
		listening, cancel := context.WithCancel(t.Context())
		defer func() { require.Error(t, listening.Err(), "the listener is left open") }()
		return srv.Serve(ended, fakeListener{listening, cancel, net.ParseIP(ip)})
	}

	for _, ip := range []string{"0.0.0.0", "::", "192.0.2.1"} {
		require.ErrorContains(t, serveOn(ip, server.Options{}), "SETTLE_TOKEN")
		require.ErrorContains(t, serveOn(ip, server.Options{GrantSecrets: []string{"s"}}), "SETTLE_TOKEN")
		require.NoError(t, serveOn(ip, server.Options{Token: token}))
	}
	require.NoError(t, serveOn("::1", server.Options{}))
}

func TestBadOptionsAreRefused(t *testing.T) {
	t.Parallel()
	for cause, opts := range map[string]server.Options{
		"grant secret": {GrantSecrets: []string{"s", ""}},
		"no path":      {CORSOrigins: []string{"https://app.example/"}},
		"CORS origin":  {CORSOrigins: []string{"app.example"}},
		"MaxWatchers":  {MaxWatchers: -1},
	} {
		_, err := server.New(nil, opts)
		require.ErrorIs(t, err, event.ErrInvalid, cause)
		require.ErrorContains(t, err, cause)
	}
}
