package main_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	listed := regexp.MustCompile(`(?s)Available Commands:\n(.*?)\n\n`).FindStringSubmatch(finish(t, offline(t, "--help")).stdout)
	require.NotNil(t, listed)
	for line := range strings.Lines(listed[1]) {
		if name := strings.Fields(line)[0]; name != "help" {
			require.Regexp(t, `(?s)Examples:\n.*settle `+name, finish(t, offline(t, name, "--help")).stdout)
			require.True(t, strings.Contains(string(manual), "settle "+name), "docs/cli.md lacks %s", name)
		}
	}
}

func TestWrongUseExitsWith2BeforeAnyConnection(t *testing.T) {
	for args, want := range map[string]string{
		"emti":                        "emit",
		"get":                         "Usage: settle get",
		"get a/b":                     "two arguments",
		"get a:b":                     "use only",
		"get a --fersh":               "unknown flag",
		"get a --timeout 5":           "missing unit",
		"emit a 1 --all":              "only one of",
		"emit a --prefix=":            "--prefix is empty",
		"emit a 1 -":                  "either keys or -",
		"lock a --wait=-1s -- echo x": "negative",
		"completion tcsh":             "tcsh",
	} {
		got := finish(t, offline(t, strings.Fields(args)...))
		require.Equal(t, 2, got.code, args)
		require.Contains(t, got.stderr, want)
	}
}

func TestAnUnreachableRedisIsOneClearLineWithNoPassword(t *testing.T) {
	for _, args := range []string{"emit a", "get a", "watch a", "lock a -- echo x"} {
		got := finish(t, offline(t, strings.Fields(args)...))
		require.Equal(t, 1, got.code)
		require.Empty(t, got.stdout)
		require.Regexp(t, `^cannot reach Redis at 127\.0\.0\.1:\d+: .*SETTLE_REDIS_URL\n$`, got.stderr)
		require.NotContains(t, got.stderr, "hunter2")
	}
}

func TestEveryCommandRefusesANewerFormat(t *testing.T) {
	server := testenv.StartRedis(t)
	require.NoError(t, server.Client().Set(t.Context(), "settle:{@fleet}:format", "3", 0).Err())
	for _, args := range []string{"emit a", "get a", "pause a", "purge a k", "status"} {
		got := finish(t, testenv.Command(t, server.URL(), strings.Fields(args)...))
		require.Equal(t, 1, got.code, args)
		require.Contains(t, got.stderr, `format "3"`, args)
	}
}

func TestVersionAgreesInEveryForm(t *testing.T) {
	version := decode[struct{ Version string }](t, finish(t, offline(t, "version", "--json")).stdout).Version
	require.Regexp(t, `^(devel|v\d+\.\d+\.\d+.*)$`, version)
	require.Contains(t, finish(t, offline(t, "version")).stdout, "settle "+version+" (go")
	require.Contains(t, finish(t, offline(t, "--version")).stdout, version)
}

func TestCompletionOffersTheFleetsAggregates(t *testing.T) {
	f := newFleet(t, "").start(1)
	require.Contains(t, f.settle("completion", "bash").stdout, "__complete")
	require.Equal(t, "board\n:4\n", f.settle("__complete", "get", "bo").stdout)
	require.Equal(t, ":4\n", finish(t, offline(t, "__complete", "get", "bo")).stdout)
}
