package main_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// emitted returns the key of each event in the stream.
func (f *fleet) emitted(aggregate string) (keys []string) {
	entries, err := f.redis.Client().XRange(f.t.Context(), "settle:{"+aggregate+"}:events", "-", "+").Result()
	require.NoError(f.t, err)
	for _, entry := range entries {
		key, _ := entry.Values["key"].(string)
		keys = append(keys, key)
	}
	return keys
}

func (f *fleet) emitInput(aggregate, input string) outcome {
	cmd := f.command("emit", aggregate, "-")
	cmd.Stdin = strings.NewReader(input)
	return finish(f.t, cmd)
}

func TestEmitReadsKeysAsPeopleSaveThem(t *testing.T) {
	f := newFleet(t, "")
	for name, input := range map[string]string{
		"plain":   "007\né b\n",
		"windows": "\uFEFF007\r\né b",
		"mac":     "007\ré b\r",
		"utf16":   "\xff\xfe0\x000\x007\x00\r\x00\n\x00\xe9\x00 \x00b\x00",
		"padded":  "\n  007\t\n\n\uFEFFé b\u00a0\n\n",
	} {
		got := f.emitInput(name, input)
		require.Zero(t, got.code, got.stderr)
		require.Contains(t, got.stderr, "warning: no worker has ever handled")
		require.Equal(t, []string{"007", "é b"}, f.emitted(name), name)
	}
	require.Equal(t, "none: 0 invalidations accepted\n", f.emitInput("none", "\n").stdout)
	require.Empty(t, f.emitted("none"))

	var many []string // more than one batch
	for i := range 2500 {
		many = append(many, fmt.Sprint(i))
	}
	require.Zero(t, f.emitInput("many", strings.Join(many, "\n")).code)
	require.Equal(t, many, f.emitted("many"))
}

func TestEmitSendsNothingIfAnyKeyIsRefused(t *testing.T) {
	f := newFleet(t, "").start(1)
	for line, want := range map[string]string{
		"x":                      `line 3: key "x" does not fit the key_pattern`,
		"caf\xe9":                "not valid UTF-8",
		`"2"`:                    "is in quotes",
		"2\t3":                   "holds a tab",
		"2\x003\x00":             "NUL byte",
		strings.Repeat("9", 513): "the limit is 512",
	} {
		got := f.emitInput("board", "1\n\n"+line)
		require.Equal(t, 1, got.code)
		require.Contains(t, got.stderr, want)
	}
	require.Contains(t, f.settle("emit", "board", "1", "x").stderr, "does not fit")
	require.Contains(t, f.settle("emit", "board").stderr, "the key is missing")
	require.Contains(t, f.emitInput("board", strings.Repeat("1\n", 1_000_001)).stderr, "limit of 1,000,000 keys")
	require.Empty(t, f.emitted("board"))
}

func TestEmitWaitReturnsOnceTheKeysAreRebuilt(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 100ms").start(1)
	for i, tc := range []struct {
		args []string
		want string
	}{
		{[]string{"10", "20", "404"}, "/10=1 /20=1"},
		{[]string{"--prefix", "1"}, "/10=2 /20=1"},
		{[]string{"--all", "--now"}, "/10=3 /20=3"},
	} {
		f.app.data.Store(int64(i + 1))
		got := f.settle(append([]string{"emit", "board", "--wait"}, tc.args...)...)
		require.Zero(t, got.code, got.stderr)
		require.Equal(t, tc.want, fmt.Sprintf("%s %s", f.get("10").Data, f.get("20").Data))
	}
	failed := f.settle("emit", "board", "500", "--wait")
	require.Equal(t, 1, failed.code)
	require.Contains(t, failed.stderr, "status 500")
	require.Contains(t, f.settle("emit", "board", "--all", "--wait", "--timeout", "100ms").stderr, "not rebuilt within --timeout 100ms")
}

func TestGet(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 1m").start(1)
	require.Equal(t, outcome{stdout: "/1=0"}, f.settle("get", "board", "1"))
	require.Equal(t, 3, f.settle("get", "board", "404").code)
	require.Equal(t, 1, f.settle("get", "bored", "1").code)

	f.app.data.Store(1)
	receipts := decode[map[string][]string](t, f.settle("emit", "board", "1", "--json").stdout)["receipts"]
	require.Len(t, receipts, 1)
	testenv.Until(t, "the key is stale", func() bool { return f.get("1").Stale })
	old := decode[map[string]any](t, f.settle("get", "board", "1", "--json").stdout)
	require.Subset(t, old, map[string]any{"aggregate": "board", "key": "1", "stale": true, "value": "/1=0"})
	require.Contains(t, f.settle("get", "board", "1", "--fresh", "--timeout", "100ms").stderr, "not rebuilt within")
	require.Contains(t, f.settle("get", "board", "1", "--after", receipts[0], "--timeout", "100ms").stderr, "not rebuilt within")

	require.Zero(t, f.settle("emit", "board", "1", "--now").code)
	require.Equal(t, outcome{stdout: "/1=1"}, f.settle("get", "board", "1", "--fresh"))
}

func TestWatch(t *testing.T) {
	t.Parallel()
	f := newFleet(t, "debounce: 0").start(1)
	all := launch(t, f.command("watch", "board"))
	all.stderr.await(t, "watching board")
	one := launch(t, f.command("watch", "board", "1", "--values", "--json"))
	one.stdout.await(t, `"value":"/1=0"`)

	f.app.data.Store(1)
	require.Zero(t, f.settle("emit", "board", "1", "2", "--reason", "a\x1b[2Jb").code)
	one.stdout.await(t, `"value":"/1=1"`)
	all.stdout.await(t, "board/2")
	require.Contains(t, all.stdout.String(), `reason="a\x1b[2Jb"`)
	require.NotContains(t, one.stdout.String(), `"key":"2"`)

	for _, p := range []*process{all, one} {
		require.NoError(t, p.Process.Signal(syscall.SIGTERM))
		require.Zero(t, p.wait().code)
	}
}
