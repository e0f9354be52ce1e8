package server_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
)

func TestValueIsStaleUntilItsRebuildAndThenHasANewETag(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	reads := make(chan string, 1000)
	n := f.node(server.Options{Hooks: server.Hooks{Read: func(aggregate, result string) {
		select {
		case reads <- aggregate + " " + result:
		default:
		}
	}}})
	f.rows.Store("1", handlers.Result{Data: []byte("<script>"), ContentType: "text/html"})

	first := n.get("/v1/values/board/1").is("<script>").header
	require.Equal(t, "board fresh", testenv.Receive(t, reads))
	require.Equal(t, "text/html", first.Get("Content-Type"))
	require.Contains(t, first.Get("Content-Security-Policy"), "sandbox")
	require.Equal(t, "nosniff", first.Get("X-Content-Type-Options"))
	require.Equal(t, `"`+first.Get("Settle-Version")+`"`, first.Get("ETag"))
	require.Equal(t, "false", first.Get("Settle-Stale"))
	builtAt, err := time.Parse("2006-01-02T15:04:05.000Z", first.Get("Settle-Built-At"))
	require.NoError(t, err)
	require.WithinDuration(t, time.Now(), builtAt, time.Minute)
	n.do(http.MethodHead, "/v1/values/board/1", nil).is("")

	release := f.hold()
	receipt := string(f.write("board", "1", text("new")))
	testenv.Until(t, "the value is stale", func() bool {
		return n.get("/v1/values/board/1").is("<script>").header.Get("Settle-Stale") == "true"
	})
	cached := n.get("/v1/values/board/1", "If-None-Match: W/"+first.Get("ETag")) // as a compressing proxy weakens it
	require.Equal(t, http.StatusNotModified, cached.status)
	require.Equal(t, "true", cached.header.Get("Settle-Stale"))
	for _, waiting := range []string{"board/1?after=" + receipt, "board/1?fresh=true", "board/2?"} {
		require.Contains(t, n.get("/v1/values/"+waiting+"&wait=300ms").fails(504, "timeout"), "300ms")
	}

	release()
	n.get("/v1/values/board/1?after="+receipt, "If-None-Match: "+first.Get("ETag")).is("new")
	f.write("board", "1", text("newer"))
	n.get("/v1/values/board/1?fresh=True").is("newer")
}

func TestAbsentValueDiffersFromUnknownAggregate(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	f.rows.Store("7", handlers.ErrAbsent)

	absent := n.get("/v1/values/board/7")
	absent.fails(404, "absent")
	require.NotEmpty(t, absent.header.Get("Settle-Version"))
	n.get("/v1/values/bored/7").fails(404, "unknown-aggregate")
	n.get("/v2/values/board/7").fails(404, "no-route")
}

func TestKeyIsTheRestOfThePathAsWritten(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{})
	for _, key := range []string{"a/b/c", "a//b/", "../x", "/"} {
		n.get("/v1/values/doc/" + key).is(key)
	}
	for _, key := range []string{"a/b", "é ?#%+\n", strings.Repeat("k", 512)} {
		n.get("/v1/values/doc/" + url.PathEscape(key)).is(key)
	}
	n.get("/v1/values/doc").is("")
}

func TestBadReadNamesItsCause(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{})
	for path, cause := range map[string]string{
		"":                                "name is missing",
		"no%20good":                       "use only",
		"board/x":                         "board",
		"doc/%ff":                         "UTF-8",
		"doc/" + strings.Repeat("k", 513): "512",
		"doc/1?wait=10":                   "unit",
		"doc/1?wait=1h":                   "5m",
		"doc/1?fresh=yes":                 "true or false",
		"doc/1?after=":                    "receipt",
		"doc/1?after=junk":                "receipt",
		"doc/1?wait=1s;fresh=true":        "malformed",
	} {
		require.Contains(t, n.get("/v1/values/"+path).fails(400, "invalid"), cause, path)
	}
}

func TestOnlyOperatorsLearnWhyARebuildFailed(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{Token: token})
	f.rows.Store("1", handlers.Permanent(errors.New("no table salaries")))

	require.NotContains(t, n.get("/v1/values/board/1").fails(502, "rebuild-failed"), "salaries")
	require.Contains(t, n.get("/v1/values/board/1", bearer(token)).fails(502, "rebuild-failed"), "salaries")
}

func TestMissPastMaxRequestedIsRefused(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	defer f.hold()()

	var miss reply
	for key := 0; key < 10 && miss.status != http.StatusTooManyRequests; key++ {
		miss = n.get(fmt.Sprintf("/v1/values/narrow/%d?wait=300ms", key))
	}
	require.Contains(t, miss.fails(429, "too-many-requested"), "max_requested")
	require.NotEmpty(t, miss.header.Get("Retry-After"))
}

func TestHitsOutliveTheWorkerAndMissesSaySo(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{Ready: func() error { return errors.New("10.1.2.3 is down") }})
	f.rebuild("board", "1", text("kept"))
	f.stop()

	n.get("/v1/values/board/1").is("kept")
	n.get("/v1/values/board/2").fails(503, "no-worker")
	require.NotContains(t, n.get("/readyz").fails(503, "unavailable"), "10.1.2.3")
}

func TestOutageIsAPassingFaultThatNamesNoAddress(t *testing.T) {
	t.Parallel()
	redisServer := testenv.StartRedis(t)
	n := (&fleet{tb: t, redis: redisServer}).node(server.Options{})
	n.get("/readyz").is("ok\n")
	redisServer.Kill()

	read := n.get("/v1/values/board/1")
	require.NotContains(t, read.fails(503, "unavailable"), redisServer.Addr)
	require.NotEmpty(t, read.header.Get("Retry-After"))
	n.post(`{"aggregate":"board","key":1}`).fails(503, "unavailable")
	n.get("/readyz").fails(503, "unavailable")
	n.get("/healthz").is("ok\n")
	n.get("/v1/watch?key=board/1").turnsAway("Redis is unreachable")
}
