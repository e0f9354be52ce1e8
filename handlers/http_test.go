package handlers_test

import (
	"compress/gzip"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
)

// serve starts a server, and returns a handler for an endpoint whose URL is a path on it.
func serve(t *testing.T, endpoint handlers.Endpoint, respond http.HandlerFunc) handlers.Handler {
	t.Helper()
	server := httptest.NewServer(respond)
	t.Cleanup(server.Close)
	endpoint.URL = server.URL + endpoint.URL
	h, err := handlers.HTTP(endpoint)
	require.NoError(t, err)
	return h
}

func echoURL(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.RequestURI) }

func statusFromKey(w http.ResponseWriter, r *http.Request) {
	status, _ := strconv.Atoi(r.URL.Path[1:])
	w.Header().Set("Retry-After", r.FormValue("retry"))
	w.Header().Set("Date", "Sun, 01 Mar 2026 12:00:00 GMT")
	w.WriteHeader(status)
	_, _ = io.WriteString(w, "body of "+r.RequestURI)
}

func TestRequestCarriesFenceTraceAndHeaders(t *testing.T) {
	requests := make(chan *http.Request, 1)
	h := serve(t, handlers.Endpoint{
		URL: "/contests/{contest}", Method: "post",
		Headers: map[string]string{"authorization": "Bearer {secret}\r\n", "host": "app.test"},
	}, func(w http.ResponseWriter, r *http.Request) {
		requests <- r
		w.Header().Set("Content-Type", "text/csv")
		_, _ = io.WriteString(w, "a,b")
	})
	result, err := h.Rebuild(t.Context(), handlers.Request{
		Groups: map[string]string{"contest": "7"}, Fence: 1798218000123456, TraceParents: []string{"older", "last"},
	})
	require.NoError(t, err)
	require.Equal(t, handlers.Result{Data: []byte("a,b"), ContentType: "text/csv"}, result)

	r := <-requests
	require.Equal(t, "POST app.test/contests/7", r.Method+" "+r.Host+r.RequestURI)
	require.Equal(t, "1798218000123456", r.Header.Get("Settle-Fence"))
	require.Equal(t, "last", r.Header.Get("Traceparent"))
	require.Equal(t, "Bearer {secret}", r.Header.Get("Authorization"))
}

func TestAnyKeyStaysOneSegmentAndOneParameter(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("/{dir}/{key}/end", func(w http.ResponseWriter, r *http.Request) {
		assert.Len(t, r.URL.Query(), 2)
		_, _ = io.WriteString(w, r.PathValue("dir")+"|"+r.PathValue("key")+"|"+r.FormValue("key")+"|"+r.FormValue("fixed"))
	})
	h := serve(t, handlers.Endpoint{URL: "/résumé 1/k{key}/end?key={key}&fixed=a b"}, mux.ServeHTTP)
	rapid.Check(t, func(rt *rapid.T) {
		key := rapid.StringOf(rapid.RuneFrom([]rune("/\\?#&=%+;:@ .\r\n{}é日2F"))).Draw(rt, "key")
		result, err := h.Rebuild(t.Context(), handlers.Request{Key: key})
		require.NoError(rt, err)
		require.Equal(rt, "résumé 1|k"+key+"|"+key+"|a b", string(result.Data))
	})
}

func TestKeyCannotMakeADotSegment(t *testing.T) {
	for _, c := range []struct{ url, key, want string }{
		{"/a/{key}", "..", ""},
		{"/a/{key}/b", ".", ""},
		{"/a/.{key}", ".", ""},
		{"/a/{key}..", "", ""},
		{"/a/{key}", "...", "/a/..."},
		{"/a/{key}", "../b", "/a/..%2Fb"},
		{"/a/{key}", "%2e%2e", "/a/%252e%252e"},
		{"/a?k={key}", "..", "/a?k=.."},
	} {
		result, err := serve(t, handlers.Endpoint{URL: c.url}, echoURL).Rebuild(t.Context(), handlers.Request{Key: c.key})
		if c.want == "" {
			require.ErrorIs(t, err, handlers.ErrPermanent, c)
		}
		require.Equal(t, c.want, string(result.Data), c)
	}
}

func TestBadEndpointIsRefusedWithoutItsSecrets(t *testing.T) {
	const ok = "http://app.test/"
	for _, c := range []struct {
		endpoint handlers.Endpoint
		want     string
	}{
		{handlers.Endpoint{URL: "{key}://app.test/?hunter2"}, "only in its path and query"},
		{handlers.Endpoint{URL: "http://app.test:{key}/?hunter2"}, "only in its path and query"},
		{handlers.Endpoint{URL: "http://{key}/?hunter2"}, "no key can choose the server"},
		{handlers.Endpoint{URL: "http://app.test{key}"}, "no key can choose the server"},
		{handlers.Endpoint{URL: "http://{key}:hunter2@app.test/"}, "no key can choose the server"},
		{handlers.Endpoint{URL: "http://app.test/#{key}"}, "only in the path and the query"},
		{handlers.Endpoint{URL: "http://u:hunter2%zz@app.test/"}, "valid URL"},
		{handlers.Endpoint{URL: "app.test/hunter2"}, "begins with http://"},
		{handlers.Endpoint{URL: ok + "hunter2/{key"}, "opens no name"},
		{handlers.Endpoint{URL: ok, Method: "GET IT"}, "not an HTTP method"},
		{handlers.Endpoint{URL: ok, Headers: map[string]string{"Token": "hunter2\nX: y"}}, "header Token holds a line break"},
		{handlers.Endpoint{URL: ok, Headers: map[string]string{"Token: hunter2": ""}}, "a header's name"},
		{handlers.Endpoint{URL: ok, Absent: []int{200}}, "absent lists 200"},
	} {
		_, err := handlers.HTTP(c.endpoint)
		require.ErrorContains(t, err, c.want, c.endpoint.URL)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestStatusDecidesTheOutcome(t *testing.T) {
	rebuild := func(absent []int, status string) (handlers.Result, error) {
		return serve(t, handlers.Endpoint{URL: "/{key}", Absent: absent}, statusFromKey).Rebuild(t.Context(), handlers.Request{Key: status})
	}
	result, err := rebuild(nil, "204")
	require.NoError(t, err)
	require.Equal(t, handlers.Result{Changed: true}, result)

	for status, absent := range map[string][]int{"404": nil, "410": nil, "403": {403}, "204": {204}} {
		_, err := rebuild(absent, status)
		require.ErrorIs(t, err, handlers.ErrAbsent, status)
	}
	for status, absent := range map[string][]int{"201": nil, "206": nil, "400": nil, "500": nil, "404": {}, "410": {404}} {
		_, err := rebuild(absent, status)
		require.ErrorContains(t, err, "status "+status)
		require.NotErrorIs(t, err, handlers.ErrPermanent)
	}
}

func TestRetryAfterIsHonoured(t *testing.T) {
	h := serve(t, handlers.Endpoint{URL: "/503?retry={key}"}, statusFromKey)
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "Sun, 01 Mar 2026 12:01:30 GMT": 90 * time.Second, "99999999999999999999": (1<<32 - 1) * time.Second,
		"": 0, "-3": 0, "soon": 0, "Sun, 01 Mar 2026 11:00:00 GMT": 0,
	} {
		_, err := h.Rebuild(t.Context(), handlers.Request{Key: header})
		require.ErrorContains(t, err, "status 503")
		var retry *handlers.RetryAfterError
		if want == 0 {
			require.NotErrorAs(t, err, &retry, header)
			continue
		}
		require.ErrorAs(t, err, &retry, header)
		require.Equal(t, want, retry.Delay)
	}
}

func TestFailureHoldsNoSecret(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(statusFromKey))
	defer server.Close()
	for _, host := range []string{server.Listener.Addr().String(), testenv.FreeAddr(t)} {
		h, err := handlers.HTTP(handlers.Endpoint{
			URL: "http://hunter2:hunter2@" + host + "/500?token=hunter2", Headers: map[string]string{"Token": "hunter2"},
		})
		require.NoError(t, err)
		_, err = h.Rebuild(t.Context(), handlers.Request{})
		require.ErrorContains(t, err, host)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRedirectTakesNoCredentialElsewhere(t *testing.T) {
	elsewhere := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the redirect was followed") }))
	defer elsewhere.Close()
	for _, client := range []*http.Client{nil, {}} {
		h := serve(t, handlers.Endpoint{URL: "/", Headers: map[string]string{"Token": "hunter2"}, Client: client},
			http.RedirectHandler(elsewhere.URL, http.StatusTemporaryRedirect).ServeHTTP)
		_, err := h.Rebuild(t.Context(), handlers.Request{})
		require.ErrorContains(t, err, "status 307 Temporary Redirect; redirects are not followed")
	}
}

func TestEndlessResponseStopsAtTheLimit(t *testing.T) {
	flood := func(w io.Writer) {
		for err := error(nil); err == nil; {
			_, err = w.Write(make([]byte, 4096))
		}
	}
	const tooLarge = "limit of 100000 bytes"
	for _, c := range []struct {
		want    string
		respond http.HandlerFunc
	}{
		{tooLarge, func(w http.ResponseWriter, _ *http.Request) { flood(w) }},
		{tooLarge, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			flood(gzip.NewWriter(w))
		}},
		{tooLarge, func(w http.ResponseWriter, r *http.Request) { // refused before any of it comes
			w.Header().Set("Content-Length", "100001")
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}},
		{"status 500", func(w http.ResponseWriter, r *http.Request) { // an error page that never ends
			w.WriteHeader(http.StatusInternalServerError)
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}},
	} {
		_, err := serve(t, handlers.Endpoint{}, c.respond).Rebuild(t.Context(), handlers.Request{MaxSize: 100_000})
		require.ErrorContains(t, err, c.want)
	}

	full := strings.Repeat("x", 100_000)
	result, err := serve(t, handlers.Endpoint{}, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, full) }).
		Rebuild(t.Context(), handlers.Request{MaxSize: len(full)})
	require.NoError(t, err)
	require.Len(t, result.Data, len(full))
}

func TestBodyThatIsNotTheValueIsAFailure(t *testing.T) {
	for header, want := range map[[2]string]string{{"Content-Length", "100"}: "unexpected EOF", {"Content-Encoding", "br"}: `encoded as "br"`} {
		_, err := serve(t, handlers.Endpoint{}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set(header[0], header[1])
			_, _ = io.WriteString(w, "half")
		}).Rebuild(t.Context(), handlers.Request{})
		require.ErrorContains(t, err, want)
	}
}

func TestConnectionsAreReusedAcrossWavesOfRebuilds(t *testing.T) {
	const atOnce = 64
	var (
		connections atomic.Int64
		arrived     sync.WaitGroup
	)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived.Done()
		arrived.Wait() // so that every request of a wave needs its own connection
		statusFromKey(w, r)
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	h, err := handlers.HTTP(handlers.Endpoint{URL: server.URL + "/{key}"})
	require.NoError(t, err)

	for _, status := range []string{"200", "404", "500", "200"} {
		var wave sync.WaitGroup
		arrived.Add(atOnce)
		for range atOnce {
			wave.Go(func() {
				_, err := h.Rebuild(t.Context(), handlers.Request{Key: status})
				assert.Equal(t, status == "200", err == nil, err)
			})
		}
		wave.Wait()
	}
	require.Less(t, connections.Load(), int64(atOnce*3/2))
}
