package limits

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
)

const (
	events   = "settle:{echo}:events"
	rebuilt  = "settle:{echo}:rebuilt"
	rejected = "settle:{echo}:rejected"
)

func (n *node) xadd(fields ...string) {
	require.NoError(n.t, n.rdb.XAdd(n.t.Context(), &redis.XAddArgs{Stream: events, Values: fields}).Err())
}

func (n *node) added() int64 { return n.rdb.XInfoStream(n.t.Context(), events).Val().EntriesAdded }

func (n *node) awaitNotification(key string) (found event.Notification) {
	testenv.Until(n.t, "the key is rebuilt", func() bool {
		return slices.ContainsFunc(n.rdb.XRange(n.t.Context(), rebuilt, "-", "+").Val(), func(m redis.XMessage) bool {
			require.NoError(n.t, json.Unmarshal([]byte(m.Values["payload"].(string)), &found))
			return found.Key == key
		})
	})
	return found
}

func TestAnAggregatesNameHasUpTo64Characters(t *testing.T) {
	longest := strings.Repeat("Az9_.-", 11)[:64]
	n := start(t, fmt.Sprintf("  %s: {http: {url: '${APP}'}}\n  a: {http: {url: '${APP}'}}\n", longest))
	for _, name := range []string{"a", longest} {
		n.post(event.Invalidation{Aggregate: name}).is(http.StatusAccepted)
		n.get("/v1/values/"+name).is(http.StatusOK, "^ok$")
	}
	for _, name := range []string{longest + "a", strings.Repeat("a", 100_000)} {
		n.post(event.Invalidation{Aggregate: name}).is(http.StatusBadRequest, "limit is 64")
		n.get("/v1/values/"+name).is(http.StatusBadRequest, "limit is 64")
		out, err := n.command(nil, "emit", name)
		require.Error(t, err)
		require.Contains(t, out, "limit is 64")
		out, err = check(t, fmt.Sprintf("aggregates:\n  ? %s\n  : {http: {url: 'http://127.0.0.1/'}}\n", name))
		require.Error(t, err)
		require.Contains(t, out, "limit is 64")
	}
	n.post(event.Invalidation{}).is(http.StatusBadRequest, "missing")
	n.post(event.Invalidation{Aggregate: "a}b"}).is(http.StatusBadRequest, "A-Z")
}

func TestAKeyHasUpTo512Bytes(t *testing.T) {
	n := start(t, "")
	longest := strings.Repeat("é", 256)
	n.post(event.Invalidation{Aggregate: "echo", Key: longest}).is(http.StatusAccepted)
	n.awaitNotification(longest)
	n.get("/v1/values/echo/"+url.PathEscape(longest)).is(http.StatusOK, "^ok$")

	for _, key := range []string{longest + "x", strings.Repeat("x", 100_000)} {
		n.post(event.Invalidation{Aggregate: "echo", Key: key}).is(http.StatusBadRequest, "limit is 512")
		n.post(event.Invalidation{Aggregate: "echo", Prefix: key}).is(http.StatusBadRequest, "limit is 512")
		n.get("/v1/values/echo/"+url.PathEscape(key)).is(http.StatusBadRequest, "limit is 512")
		n.get("/v1/watch?key=echo/"+url.QueryEscape(key)).is(http.StatusBadRequest, "limit is 512")
	}
	n.refusesMidway(http.MethodGet, "/v1/values/echo/"+strings.Repeat("x", 16*mebibyte), nil, http.StatusRequestHeaderFieldsTooLarge)
	out, err := n.command(strings.NewReader(longest+"x\n"), "emit", "echo", "-")
	require.Error(t, err)
	require.Contains(t, out, "limit is 512")
	out, err = n.command(endless('x'), "emit", "echo", "-")
	require.Error(t, err)
	require.Contains(t, out, "over the limit")

	n.xadd("key", longest+"x")
	n.xadd("key", strings.Repeat("x", 32*mebibyte))
	testenv.Until(t, "both are rejected", func() bool { return n.rdb.XLen(t.Context(), rejected).Val() == 2 })
	for _, m := range n.rdb.XRange(t.Context(), rejected, "-", "+").Val() {
		require.Contains(t, m.Values["cause"], "limit is 512")
		require.Less(t, len(fmt.Sprint(m.Values)), 8<<10, "a rejection keeps only the start of its event")
	}
	n.stillWorks()
}

func TestAReasonIsCutAt256Bytes(t *testing.T) {
	n := start(t, "")
	longest := strings.Repeat("r", 256)
	for name, tc := range map[string]struct{ sent, kept string }{
		"edge":               {longest, longest},
		"past":               {longest + "r", longest},
		"within a character": {longest[1:] + "é", longest[1:]},
		"far":                {strings.Repeat("r", 3*mebibyte), longest},
	} {
		n.post(event.Invalidation{Aggregate: "echo", Key: "posted " + name, Reason: tc.sent}).is(http.StatusAccepted)
		require.Equal(t, tc.kept, n.awaitNotification("posted "+name).Reason, name)
		n.xadd("key", "added "+name, "reason", tc.sent)
		require.Equal(t, tc.kept, n.awaitNotification("added "+name).Reason, name)
	}
}

// Otherwise each worker in turn would die on the same backlog.
func TestABacklogOfOversizedEventsNeedNotFitInMemory(t *testing.T) {
	n := start(t, "")
	n.Stop()
	reason := strings.Repeat("r", mebibyte)
	for range memoryCap/mebibyte + 1 {
		n.xadd("key", "big", "reason", reason)
	}
	n.xadd("key", "last")
	n.Start()
	n.awaitNotification("last")
}

func TestOnePostHasUpTo10000EventsAnd4MiB(t *testing.T) {
	n := start(t, "")
	many := make([]event.Invalidation, 50_000)
	for i := range many {
		many[i] = event.Invalidation{Aggregate: "echo", Key: "k", Reason: fmt.Sprint(i)} // equal ones would be folded
	}
	padded := func(size int) io.Reader {
		const one = `{"aggregate":"echo","key":"k"}`
		return strings.NewReader(strings.Repeat(" ", size-len(one)) + one)
	}

	n.post(many[:10_001]...).is(http.StatusRequestEntityTooLarge, "10,?000")
	n.post(many...).is(http.StatusRequestEntityTooLarge, "10,?000")
	n.do(http.MethodPost, "/v1/invalidations", padded(4*mebibyte+1)).is(http.StatusRequestEntityTooLarge, "4 ?MiB")
	for _, filler := range []endless{' ', '['} {
		n.refusesMidway(http.MethodPost, "/v1/invalidations", filler, http.StatusRequestEntityTooLarge)
	}
	require.Zero(t, n.added(), "a refused POST sends nothing")

	n.post(many[:10_000]...).is(http.StatusAccepted)
	n.do(http.MethodPost, "/v1/invalidations", padded(4*mebibyte)).is(http.StatusAccepted)
	require.EqualValues(t, 10_001, n.added())
	n.stillWorks()
}
