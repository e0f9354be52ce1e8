package main_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

type findings struct {
	OK                       bool
	Passed, Warnings, Faults []string
}

func TestCheckReportsTheEnvironmentAndTheFileTogether(t *testing.T) {
	const source = "aggregates:\n  a:\n    debounce: 300\n    http: {url: '${APP}'}\n"
	require.Equal(t, outcome{code: 1, stderr: `SETTLE_LEASE: "10" has no unit; write 10s
settle.yaml:3: aggregates.a.debounce: "300" has no unit; write 300ms
settle.yaml:4: aggregates.a.http.url: ${APP} is not set in the environment
`}, finish(t, withFile(t, offline(t, "check", "--offline"), source, "SETTLE_LEASE=10")))

	got := finish(t, withFile(t, offline(t, "check", "--json"), source))
	require.Equal(t, 1, got.code)
	require.Len(t, decode[findings](t, got.stdout).Faults, 2)

	require.Contains(t, finish(t, withFile(t, offline(t, "run"), source)).stderr, "settle.yaml:3:")
	require.Contains(t, finish(t, offline(t, "check", "--config", "other.yaml")).stderr, "other.yaml: no such file")
}

func TestCheckOfflineWarnsButPasses(t *testing.T) {
	got := finish(t, withFile(t, offline(t, "check", "--offline"), "routes: [{stream: s, invalidate: [{aggregate: a}]}]"))
	require.Zero(t, got.code)
	require.Equal(t, "ok: settle.yaml: 0 aggregates, 1 route, 0 outboxes\n", got.stdout)
	require.Contains(t, got.stderr, `warning: settle.yaml:1: routes[0].invalidate[0].aggregate: "a" is not in this file`)
}

func TestAnAddressBeyondLoopbackNeedsAToken(t *testing.T) {
	check := func(env ...string) outcome {
		return finish(t, withFile(t, offline(t, "check", "--offline"), "", env...))
	}
	for _, addr := range []string{":0", "0.0.0.0:0", "[::]:0"} {
		require.Contains(t, check("SETTLE_HTTP_ADDR="+addr).stderr, "needs SETTLE_TOKEN")
	}
	require.Zero(t, check("SETTLE_HTTP_ADDR=:0", "SETTLE_TOKEN=a-token-of-some-length").code)
	require.Zero(t, check("SETTLE_HTTP_ADDR=[::1]:0").code)
}

func TestCheckReachesRedisAndHasTheDatabaseParseTheQueries(t *testing.T) {
	t.Parallel()
	redis, db := testenv.StartRedis(t, "--maxmemory-policy", "allkeys-lru"), testenv.Postgres(t)
	got := finish(t, withFile(t, testenv.Command(t, redis.URL(), "check", "--json"), `
databases:
  main: ${DB}
  down: postgres://app:hunter2@${DOWN}/app
aggregates:
  good: {sql: {database: main, query: select 1 / 0}}
  typo: {sql: {database: main, query: select * from solvse}}
  args: {sql: {database: main, query: "select $1::int, $2::int", args: ["{key}"]}}
outbox: [{database: main}]
`, "DB="+db.URL, "DOWN="+testenv.FreeAddr(t)))
	require.Equal(t, 1, got.code)
	require.NotContains(t, got.stdout, "hunter2")
	require.Contains(t, got.stdout, "allkeys-lru")
	found := decode[findings](t, got.stdout)
	require.GreaterOrEqual(t, len(found.Faults), 5)
	for i, want := range []string{`refuse the Redis at .*allkeys-lru`, `^aggregates.typo.sql: .*solvse`, `^aggregates.args.sql: .*takes 2 args`, `^outbox of main: .*settle_outbox`, `^databases.down: `} {
		require.Regexp(t, want, found.Faults[i])
	}
}
