package main_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

// An app is the server behind an HTTP handler. Its answer for a path is the path
// and the data as it was when the request arrived. It has nothing at /404.
type app struct {
	*httptest.Server
	data  atomic.Int64
	calls atomic.Int64
	gate  atomic.Pointer[chan struct{}]
}

func startApp(t *testing.T) *app {
	a := &app{}
	a.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		data, gate := a.data.Load(), a.gate.Swap(nil)
		a.calls.Add(1)
		if gate != nil {
			select {
			case <-*gate:
			case <-r.Context().Done():
			}
		}
		switch r.URL.Path {
		case "/404":
			http.NotFound(w, r)
		case "/500":
			http.Error(w, "broken", http.StatusInternalServerError)
		default:
			fmt.Fprintf(w, "%s=%d", r.URL.Path, data)
		}
	}))
	t.Cleanup(a.Close)
	return a
}

// holdNext delays the next answer until release is called.
func (a *app) holdNext() (release func()) {
	gate := make(chan struct{})
	a.gate.Store(&gate)
	return func() { close(gate) }
}

func (a *app) awaitCalls(t *testing.T, n int64) {
	t.Helper()
	testenv.Until(t, fmt.Sprintf("the app has had %d calls", n), func() bool { return a.calls.Load() >= n })
}

// A fleet is a real Redis, an app, and daemons that build "board" from it.
type fleet struct {
	t       *testing.T
	redis   *testenv.Redis
	client  *client.Client
	app     *app
	yaml    string
	daemons []*testenv.Daemon
}

func newFleet(t *testing.T, policies string) *fleet {
	f := &fleet{t: t, redis: testenv.StartRedis(t), app: startApp(t)}
	f.client = client.New(f.redis.Client())
	f.yaml = fmt.Sprintf(`aggregates: {board: {key_pattern: '\d+', http: {url: "%s/{key}"}, %s}}`, f.app.URL, policies)
	return f
}

func (f *fleet) start(n int, env ...string) *fleet {
	for range n {
		f.daemons = append(f.daemons, testenv.StartDaemon(f.t, f.redis.URL(), f.yaml, env...))
	}
	return f
}

// finalCalls drains the fleet, so that no rebuild can follow the count.
func (f *fleet) finalCalls() int {
	for _, d := range f.daemons {
		d.Stop()
	}
	return int(f.app.calls.Load())
}

func (f *fleet) get(key string, opts ...client.GetOption) client.Value {
	f.t.Helper()
	value, err := f.client.Get(f.t.Context(), "board", key, opts...)
	require.NoError(f.t, err)
	return value
}

func (f *fleet) command(args ...string) *exec.Cmd {
	return testenv.Command(f.t, f.redis.URL(), args...)
}

func (f *fleet) settle(args ...string) outcome { return finish(f.t, f.command(args...)) }

type outcome struct {
	stdout, stderr string
	code           int
}

func finish(t *testing.T, cmd *exec.Cmd) outcome {
	t.Helper()
	return launch(t, cmd).wait()
}

// offline runs a command whose Redis is a port that nothing listens on.
func offline(t *testing.T, args ...string) *exec.Cmd {
	return testenv.Command(t, "redis://:hunter2@"+testenv.FreeAddr(t), args...)
}

func withFile(t *testing.T, cmd *exec.Cmd, settleYAML string, env ...string) *exec.Cmd {
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(settleYAML), 0o600))
	cmd.Env = append(cmd.Env, env...)
	return cmd
}

// A process is a command whose output can be read while it runs.
type process struct {
	*exec.Cmd
	stdout, stderr syncBuffer
	wait           func() outcome
}

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	p := &process{Cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	require.NoError(t, cmd.Start())
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	p.wait = func() outcome {
		t.Helper()
		_ = testenv.Receive(t, exited)
		return outcome{p.stdout.String(), p.stderr.String(), cmd.ProcessState.ExitCode()}
	}
	return p
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (b *syncBuffer) await(t *testing.T, text string) {
	t.Helper()
	testenv.Until(t, "the command prints "+text, func() bool { return strings.Contains(b.String(), text) })
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// fetch returns a status and a body, or 0 and an error's text.
func fetch(url string) (int, string) { return fetchTraced(url, func() {}) }

// fetchTraced also calls sent, at least once, when the request is on its way.
func fetchTraced(url string, sent func()) (int, string) {
	defer sent()
	ctx := httptrace.WithClientTrace(context.Background(), &httptrace.ClientTrace{WroteHeaders: sent})
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err.Error()
	}
	req.Close = true
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return 0, err.Error()
	}
	return resp.StatusCode, string(body)
}
