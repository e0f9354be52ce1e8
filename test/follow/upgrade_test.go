package follow_test

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

const (
	salesSchema = `create table sales (shop int, cents int); create index on sales (shop); insert into sales values (7, 1), (70, 1)`
	salesYAML   = `
aggregates:
  followed: {debounce: 20ms, sql: {database: main, follow: true, result: value, args: ['{key}'], query: 'select sum(cents) from sales where shop = $1'}}
  listed: {debounce: 20ms, sql: {database: main, result: value, args: ['{key}'], query: 'select sum(cents) from sales where shop = $1'}}
outbox:
  - database: main
    triggers: [{table: sales, invalidate: [{aggregate: listed, key: '{shop}'}]}]
`
	grantSecret = "a secret that the app shares with Settle"
)

// upgradeSteps returns the bold words that begin each step of the changelog's list.
func upgradeSteps(t *testing.T) (steps []string) {
	changelog, err := os.ReadFile("../../CHANGELOG.md")
	require.NoError(t, err)
	for _, match := range regexp.MustCompile(`(?m)^\d+\. \*\*(.+?)\*\*`).FindAllSubmatch(changelog, -1) {
		steps = append(steps, strings.TrimRight(string(match[1]), ".,"))
	}
	return steps
}

func readWithGrant(t *testing.T, daemon *testenv.Daemon, path string) (status int, body string) {
	claims := jwt.MapClaims{"exp": time.Now().Add(time.Hour).Unix(), "aud": "shop", "prefixes": []string{"followed/7"}}
	grant, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(grantSecret))
	require.NoError(t, err)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, daemon.URL+"/v1/values/"+path+"?grant="+grant, nil)
	require.NoError(t, err)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

func TestUpgradeByTheStepsOfTheChangelog(t *testing.T) {
	s := newSite(t, testenv.Postgres(t), salesSchema, salesYAML)
	ctx, rdb, next := t.Context(), s.redis.Client(), s.binary
	sell := func() { s.db.MustExec("insert into sales values (7, 1)") }
	requireSettled := func(want string) {
		t.Helper()
		require.Equal(t, want, s.settled("followed", "7"))
		require.Equal(t, want, s.settled("listed", "7"))
	}

	s.binary = testenv.ReleasedBinary(t)
	s.db.MustExec(s.mustSettle("outbox", "sql"))
	daemon := testenv.NewDaemon(t, s.redis.URL(), s.yaml, "SETTLE_TOKEN=the operator's own token", "SETTLE_GRANT_SECRET="+grantSecret)
	daemon.Binary = s.binary
	daemon.Start()
	daemon.AwaitReady()
	for _, aggregate := range []string{"followed", "listed"} {
		require.Equal(t, "1", strings.TrimSpace(s.mustSettle("get", aggregate, "7", "--settled")))
	}
	require.NoError(t, rdb.ConfigSet(ctx, "maxmemory", "1gb").Err())
	require.NoError(t, rdb.ConfigSet(ctx, "maxmemory-policy", "allkeys-lru").Err())
	s.binary = next

	actions := map[string]func(){
		"Run the new `settle check` with your `settle.yaml`": func() {
			stdout, stderr, err := s.settle("check")
			require.Error(t, err)
			require.Contains(t, stdout+stderr, "noeviction")
			require.NoError(t, rdb.ConfigSet(ctx, "maxmemory-policy", "noeviction").Err())
			_, stderr, _ = s.settle("check")
			for line := range strings.Lines(stderr) {
				require.Regexp(t, "^warning: |run `settle install`", line, "a fault that no later step mends")
			}
		},
		"Look at the grants that your app signs": func() {
			status, _ := readWithGrant(t, daemon, "followed/70")
			require.Equal(t, http.StatusOK, status, "the release lets a prefix end inside a word")
			daemon.Env = append(daemon.Env, "SETTLE_GRANT_AUDIENCE=shop")
		},
		"Rebuild the Go apps that read through `client`": func() {
			value, err := s.client.Get(ctx, "followed", "7")
			require.NoError(t, err)
			require.Equal(t, "1", string(value.Data))
			require.True(t, value.Stale)
		},
		"Stop all old daemons and embedded workers, and start new ones": func() {
			daemon.Stop()
			sell()
			daemon.Binary = next
			daemon.Start()
			daemon.AwaitReady()
			testenv.Until(t, "the old triggers' row is relayed", func() bool { return s.read("followed", "7") == "2" && s.read("listed", "7") == "2" })
			sell()
		},
		"Run `settle install`": func() {
			s.mustSettle("install")
			sell()
			requireSettled("4")
		},
		"Run `settle emit AGG --all`": func() {
			s.wait()
			before := s.rebuilds()
			s.mustSettle("emit", "listed", "--all")
			s.wait()
			require.Greater(t, s.rebuilds(), before)
		},
		"Look at the warnings of `settle check`": func() {
			stdout, stderr, err := s.settle("check")
			require.NoError(t, err, stderr)
			require.NotContains(t, stdout+stderr, "unproved")
		},
	}
	steps := upgradeSteps(t)
	require.Len(t, steps, len(actions))
	for _, step := range steps {
		require.Contains(t, actions, step)
		t.Log(step)
		actions[step]()
	}

	sell()
	requireSettled("5")
	value, err := s.client.Get(s.patience(), "followed", "7", client.Fresh())
	require.NoError(t, err)
	require.False(t, value.Stale)
	status, body := readWithGrant(t, daemon, "followed/7")
	require.Equal(t, http.StatusOK, status)
	require.Equal(t, "5", body)
	status, _ = readWithGrant(t, daemon, "followed/70")
	require.Equal(t, http.StatusForbidden, status)
}
