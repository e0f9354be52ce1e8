package topology

import (
	"bufio"
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/internal/testenv"
)

// publishedACL returns the rules of the ACL line in docs/operations.md, and those
// that its table adds for each of extras.
func publishedACL(t *testing.T, extras ...string) []string {
	t.Helper()
	page, err := os.ReadFile("../../docs/operations.md")
	require.NoError(t, err)
	patterns := []string{"ACL SETUSER settle ([^`]+)```"}
	for _, extra := range extras {
		patterns = append(patterns, regexp.QuoteMeta("| "+extra+" | `")+"([^`]+)")
	}
	var rules []string
	for _, pattern := range patterns {
		match := regexp.MustCompile(pattern).FindSubmatch(page)
		require.NotNil(t, match, "docs/operations.md has no %s", pattern)
		rules = append(rules, strings.Fields(strings.ReplaceAll(string(match[1]), `\`, ""))...)
	}
	return rules
}

// restrict gives server the user "settle", and requires that it is never denied anything.
func restrict(t *testing.T, server *testenv.Redis, rules []string) {
	t.Helper()
	admin := server.Client()
	if admin.Do(t.Context(), "client", "setinfo", "lib-name", "admin").Err() != nil { // Redis 7.0
		rules = slices.DeleteFunc(slices.Clone(rules), func(rule string) bool { return rule == "+client|setinfo" })
	}
	require.NoError(t, admin.ACLSetUser(t.Context(), "settle", rules...).Err())
	t.Cleanup(func() {
		denied, err := admin.Do(context.Background(), "acl", "log").Slice()
		require.NoError(t, err)
		require.Empty(t, denied)
	})
}

func asSettle(url string) string { return strings.Replace(url, "://", "://settle:PASSWORD@", 1) }

func TestThePublishedACLIsEnough(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	restrict(t, server, publishedACL(t, "a `stream:` route", "a `channel:` route"))
	admin := server.Client()
	user := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "settle", Password: "PASSWORD"})
	defer func() { _ = user.Close() }()

	app := newSource(t, "a", "b")
	daemon := useEverything(t, app, []string{"SETTLE_REDIS_URL=" + asSettle(server.URL())}, user, `
routes:
  - {stream: STREAM, invalidate: [{aggregate: a, key: '{id}'}]}
  - {channel: CHANNEL, invalidate: [{aggregate: a, key: '{id}'}]}
`)
	rebuilt := func(key string) {
		testenv.Until(t, key+" is rebuilt", func() bool { return admin.Exists(t.Context(), "settle:{a}:value:"+key).Val() == 1 })
	}
	require.NoError(t, admin.XAdd(t.Context(), &redis.XAddArgs{Stream: "STREAM", Values: []string{"id", "streamed"}}).Err())
	rebuilt("streamed")
	testenv.Until(t, "the route subscribes", func() bool { return admin.Publish(t.Context(), "CHANNEL", `{"id": "published"}`).Val() > 0 })
	rebuilt("published")

	// Recovery has commands of its own.
	require.NoError(t, admin.ScriptFlush(t.Context()).Err())
	require.NoError(t, admin.FlushAll(t.Context()).Err())
	require.NoError(t, admin.XAdd(t.Context(), &redis.XAddArgs{Stream: "STREAM", Values: []string{"id", "flushed"}}).Err())
	rebuilt("flushed")
	daemon.Stop()
}

func TestThePublishedACLIsEnoughOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testenv.StartCluster(t, 1)
	masters := cluster.Masters()
	for _, server := range cluster.Servers() {
		restrict(t, server, publishedACL(t, "Cluster"))
	}
	user := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{masters[0].Addr}, Username: "settle", Password: "PASSWORD"})
	defer func() { _ = user.Close() }()

	env := append(cluster.Env(), "SETTLE_REDIS_URL="+asSettle(cluster.URL()), "SETTLE_WAIT_REPLICAS=1")
	useEverything(t, newSource(t, "a", "b"), env, user, "").Stop()
}

func TestUpgradeNeedsOnlyThePublishedACLAndCheckSaysWhatIsLacking(t *testing.T) {
	t.Parallel()
	server, app := testenv.StartRedis(t), newSource(t, "a")
	admin, yaml := server.Client(), fmt.Sprintf("aggregates: {a: {warm: [w], http: {url: '%s/a/{key}'}}}", app.url)
	old := testenv.NewDaemon(t, server.URL(), yaml)
	old.Binary = testenv.ReleasedBinary(t)
	old.Start()
	testenv.Until(t, "the release stores a value", func() bool { return admin.Exists(t.Context(), "settle:{a}:value:w").Val() == 1 })
	old.Stop()

	restrict(t, server, append(publishedACL(t), "-hincrby"))
	check := testenv.CommandOf(t, testenv.Binary(t), asSettle(server.URL()), "check")
	require.NoError(t, os.WriteFile(filepath.Join(check.Dir, "settle.yaml"), []byte(yaml), 0o600))
	said, err := check.CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(said), "may not use HINCRBY")
	require.Equal(t, "1", admin.Get(t.Context(), "settle:{@fleet}:format").Val())

	require.NoError(t, admin.ACLSetUser(t.Context(), "settle", "+hincrby").Err())
	require.NoError(t, admin.ACLLogReset(t.Context()).Err())
	testenv.StartDaemon(t, asSettle(server.URL()), yaml).Stop()
	require.Equal(t, "2", admin.Get(t.Context(), "settle:{@fleet}:format").Val())
}

// No run reaches every branch of every script, so read them too.
func TestThePublishedACLAllowsEveryCommandInTheScripts(t *testing.T) {
	rules, root := publishedACL(t), os.DirFS("../..")
	call := regexp.MustCompile(`(?:call|queue)\('([A-Z]+)'(?:, '([A-Z]+)')?`)
	calls := 0
	for _, glob := range []string{"internal/*/*/*.lua", "lockmgr/*.lua", "worker/*/*.lua"} {
		files, err := fs.Glob(root, glob)
		require.NoError(t, err)
		for _, file := range files {
			script, err := fs.ReadFile(root, file)
			require.NoError(t, err)
			for _, match := range call.FindAllStringSubmatch(string(script), -1) {
				rule := strings.TrimSuffix(strings.ToLower("+"+match[1]+"|"+match[2]), "|")
				require.Contains(t, rules, rule, file)
				calls++
			}
		}
	}
	require.Greater(t, calls, 100, "the scripts have moved, or call Redis in another way")
}

// useEverything starts a daemon, and uses each command, HTTP route and Go package.
func useEverything(t *testing.T, app *source, env []string, rdb redis.UniversalClient, routes string) *testenv.Daemon {
	daemon := testenv.StartDaemon(t, "overridden by env", fmt.Sprintf(`
aggregates:
  a: {debounce: 10ms, warm: [w], concurrency: 4, http: {url: '%[1]s/a/{key}'}, on_change: [{aggregate: b, key: '{key}'}]}
  b: {debounce: 10ms, ttl: 500ms, refresh: 200ms, http: {url: '%[1]s/b/{key}'}}
  broken: {debounce: 0, key_pattern: '\d+', http: {url: '%[1]s/a/{key}', method: GET}, max_size: 1}
`, app.url)+routes, append(slices.Clip(env), "SETTLE_LEASE=1s")...)

	for range 10 {
		app.change("a", "10") // two bytes, which is too large for broken
	}
	require.NoError(t, rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: eventsKey("broken"), Values: []string{"key", "unfit"}}).Err())
	require.Equal(t, http.StatusAccepted, post(t, daemon, "broken", "10"))
	testenv.Until(t, "a rebuild fails", func() bool { return strings.Contains(mustSettle(t, env, "failing", "--json"), `"10"`) })
	require.Contains(t, mustSettle(t, env, "rejected", "broken"), "unfit")

	for _, args := range []string{
		"emit a 1 2 --wait", "emit a --all --wait", "emit a --prefix 1 --now --wait", "get a 1 --fresh", "get a missing",
		"status", "inspect a 1", "pause a", "resume a", "lock name -- true", "check --config " + daemon.Config,
	} {
		mustSettle(t, env, strings.Fields(args)...)
	}
	for _, path := range []string{"/v1/values/a/3", "/v1/status", "/v1/inspect/a/3", "/metrics", "/v1/watch?key=a/4", "/v1/watch?aggregate=a&values=true"} {
		resp, err := http.Get(daemon.URL + path)
		require.NoError(t, err)
		require.Equal(t, http.StatusOK, resp.StatusCode, path)
		_, err = bufio.NewReader(resp.Body).ReadByte()
		require.NoError(t, err, path)
		require.NoError(t, resp.Body.Close())
	}

	c := client.New(rdb)
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	for _, err := range c.Watch(ctx, "a", client.WithValues(), client.OnReady(func(string) { post(t, daemon, "a", "watched") })) {
		require.NoError(t, err)
		break
	}
	require.NoError(t, ctx.Err())

	names := cache.New[string](c, "names", time.Minute)
	_, err := names.Fetch(ctx, "1", func(context.Context, string) (string, error) { return "loaded", nil })
	require.NoError(t, err)
	require.NoError(t, names.Put(ctx, "1", "put"))
	require.NoError(t, names.Evict(ctx, "1"))

	mustSettle(t, env, "purge", "a", "1")
	mustSettle(t, env, "purge", "broken")
	return daemon
}
