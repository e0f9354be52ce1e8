package server_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

const token = "the-operator's-token"

// A fleet is a real Redis and a worker of three aggregates: "board" is public and
// has numbers for keys, "doc" is private, and "narrow" builds one key at a time.
type fleet struct {
	tb     testing.TB
	redis  *testenv.Redis
	client *client.Client
	stop   func() // the worker

	rows sync.Map // by key, a handlers.Result or an error; any other key's value is its own name
	gate atomic.Pointer[chan struct{}]
}

func startFleet(tb testing.TB) *fleet {
	tb.Helper()
	f := &fleet{tb: tb, redis: testenv.StartRedis(tb)}
	f.client = client.New(f.redis.Client())
	w, err := worker.New(f.redis.Client(), worker.Options{ShutdownGrace: 1})
	require.NoError(tb, err)
	w.Handle("board", f, worker.Debounce(0), worker.Public(), worker.KeyPattern(`\d+`))
	w.Handle("doc", f, worker.Debounce(0))
	w.Handle("narrow", f, worker.Debounce(0), worker.Concurrency(1), worker.MaxRequested(1))
	ctx, cancel := context.WithCancel(tb.Context())
	var running sync.WaitGroup
	running.Go(func() { _ = w.Run(ctx) })
	f.stop = func() { cancel(); running.Wait() }
	tb.Cleanup(f.stop)
	testenv.Until(tb, "the worker is ready", func() bool { return w.Ready() == nil })
	return f
}

func (f *fleet) Rebuild(ctx context.Context, req handlers.Request) (handlers.Result, error) {
	if gate := f.gate.Load(); gate != nil {
		select {
		case <-*gate:
		case <-ctx.Done():
			return handlers.Result{}, ctx.Err()
		}
	}
	switch row, _ := f.rows.Load(req.Key); row := row.(type) {
	case handlers.Result:
		return row, nil
	case error:
		return handlers.Result{}, row
	}
	return text(req.Key), nil
}

func text(s string) handlers.Result {
	return handlers.Result{Data: []byte(s), ContentType: "text/plain"}
}

// hold keeps every rebuild from finishing until release is called.
func (f *fleet) hold() (release func()) {
	gate := make(chan struct{})
	f.gate.Store(&gate)
	return func() { close(gate) }
}

// write changes a key's row and invalidates it.
func (f *fleet) write(aggregate, key string, row handlers.Result) event.Receipt {
	f.tb.Helper()
	f.rows.Store(key, row)
	receipt, err := f.client.Invalidate(f.tb.Context(), aggregate, key)
	require.NoError(f.tb, err)
	return receipt
}

// rebuild is write, and a wait for the new value.
func (f *fleet) rebuild(aggregate, key string, row handlers.Result) {
	f.tb.Helper()
	_, err := f.client.Get(f.tb.Context(), aggregate, key, client.After(f.write(aggregate, key, row)))
	require.NoError(f.tb, err)
}

// A node is a Server on a loopback port.
type node struct {
	*server.Server
	tb  testing.TB
	url string
}

func (f *fleet) node(opts server.Options) node {
	f.tb.Helper()
	srv, err := server.New(f.redis.Client(), opts)
	require.NoError(f.tb, err)
	return serve(f.tb, srv)
}

func serve(tb testing.TB, srv *server.Server) node {
	tb.Helper()
	listener, err := new(net.ListenConfig).Listen(tb.Context(), "tcp", "127.0.0.1:0")
	require.NoError(tb, err)
	served := make(chan error, 1)
	go func() { served <- srv.Serve(tb.Context(), listener) }()
	tb.Cleanup(func() { require.NoError(tb, testenv.Receive(tb, served)) })
	return node{srv, tb, "http://" + listener.Addr().String()}
}

var browser = &http.Client{Timeout: testenv.Patience, Transport: &http.Transport{DisableKeepAlives: true, ExpectContinueTimeout: testenv.Patience}}

// open sends a request whose headers are written "Name: value".
func (n node) open(method, path string, body io.Reader, headers ...string) *http.Response {
	n.tb.Helper()
	request, err := http.NewRequestWithContext(n.tb.Context(), method, n.url+path, body)
	require.NoError(n.tb, err)
	for _, header := range headers {
		if name, value, _ := strings.Cut(header, ": "); name == "Host" {
			request.Host = value
		} else {
			request.Header.Set(name, value)
		}
	}
	response, err := browser.Do(request)
	require.NoError(n.tb, err)
	n.tb.Cleanup(func() { _ = response.Body.Close() })
	return response
}

type reply struct {
	tb     testing.TB
	status int
	header http.Header
	body   string
}

func (n node) do(method, path string, body io.Reader, headers ...string) reply {
	n.tb.Helper()
	response := n.open(method, path, body, headers...)
	data, err := io.ReadAll(response.Body)
	require.NoError(n.tb, err)
	return reply{n.tb, response.StatusCode, response.Header, string(data)}
}

func (n node) get(path string, headers ...string) reply {
	n.tb.Helper()
	return n.do(http.MethodGet, path, nil, headers...)
}

func (n node) post(body string, headers ...string) reply {
	n.tb.Helper()
	return n.do(http.MethodPost, "/v1/invalidations", strings.NewReader(body), headers...)
}

func bearer(credential string) string { return "Authorization: Bearer " + credential }

func (r reply) is(body string) reply {
	r.tb.Helper()
	require.Equal(r.tb, "200 "+body, fmt.Sprint(r.status, " ", r.body))
	return r
}

// fails returns the problem's detail.
func (r reply) fails(status int, kind string) string {
	r.tb.Helper()
	require.Equal(r.tb, status, r.status, r.body)
	require.Equal(r.tb, "application/problem+json", r.header.Get("Content-Type"))
	var problem struct {
		Type, Detail string
		Status       int
	}
	require.NoError(r.tb, json.Unmarshal([]byte(r.body), &problem))
	require.Equal(r.tb, "urn:settle:"+kind, problem.Type, r.body)
	require.Equal(r.tb, status, problem.Status)
	return problem.Detail
}

func (r reply) receipts() []string {
	r.tb.Helper()
	require.Equal(r.tb, http.StatusAccepted, r.status, r.body)
	var accepted struct{ Receipts []string }
	require.NoError(r.tb, json.Unmarshal([]byte(r.body), &accepted))
	return accepted.Receipts
}
