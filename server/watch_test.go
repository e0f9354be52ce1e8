package server_test

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
)

// An eventSource reads a stream as a browser does.
type eventSource struct {
	tb     testing.TB
	body   io.Closer
	lines  *bufio.Reader
	lastID string
}

type message struct {
	name string
	event.Notification
	Value    json.RawMessage
	Encoding string `json:"value_encoding"`
}

// watch returns once the stream has begun.
func (n node) watch(query string, headers ...string) *eventSource {
	n.tb.Helper()
	response := n.open(http.MethodGet, "/v1/watch?"+query, nil, headers...)
	require.Equal(n.tb, http.StatusOK, response.StatusCode)
	require.Equal(n.tb, "text/event-stream", response.Header.Get("Content-Type"))
	require.Equal(n.tb, "no", response.Header.Get("X-Accel-Buffering"))
	s := &eventSource{tb: n.tb, body: response.Body, lines: bufio.NewReader(response.Body)}
	require.Contains(n.tb, s.block(), "retry")
	return s
}

// block returns the fields up to the next blank line.
func (s *eventSource) block() map[string]string {
	s.tb.Helper()
	fields := map[string]string{}
	for {
		line, err := s.lines.ReadString('\n')
		require.NoError(s.tb, err)
		require.NotContains(s.tb, line, "\r", "a browser ends a line there too")
		if line == "\n" {
			return fields
		}
		name, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ": ")
		if fields[name] = value; name == "id" {
			s.lastID = value
		}
	}
}

func (s *eventSource) next() (m message) {
	s.tb.Helper()
	for {
		if fields := s.block(); fields["data"] != "" {
			require.NoError(s.tb, json.Unmarshal([]byte(fields["data"]), &m))
			m.name = fields["event"]
			return m
		}
	}
}

// ends checks that all that is left is word of when to come back.
func (s *eventSource) ends() {
	s.tb.Helper()
	rest, err := io.ReadAll(s.lines)
	require.NoError(s.tb, err)
	require.Regexp(s.tb, `^retry: \d+\n\n$`, string(rest))
}

func (r reply) turnsAway(why string) {
	r.tb.Helper()
	require.Equal(r.tb, http.StatusOK, r.status)
	require.Equal(r.tb, "text/event-stream", r.header.Get("Content-Type"))
	require.Regexp(r.tb, `^: .*`+why+`.*\n\nretry: \d+\n\n$`, r.body)
}

func TestNamedKeysSendTheirStateAndThenTheirChanges(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	f.rebuild("board", "1", text("old"))

	stream := f.node(server.Options{}).watch("key=board/1&key=doc/never/built")
	stored, built := stream.next(), stream.next()
	if stored.Aggregate == "doc" { // aggregates have no order among them
		stored, built = built, stored
	}
	require.Equal(t, []string{"rebuilt", "board", "1"}, []string{stored.name, stored.Aggregate, stored.Key})
	require.Nil(t, stored.Value)
	require.Equal(t, "never/built", built.Key)

	f.rebuild("board", "2", text("not watched"))
	f.rebuild("board", "1", text("new"))
	changed := stream.next()
	require.Equal(t, "1", changed.Key)
	require.Greater(t, changed.Version, stored.Version)
}

func TestValuesArriveWholeAndCannotForgeAnEvent(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	const forgery = "x\r\n\r\nevent: reset\rdata: {}\n\n"

	for key, c := range map[string]struct{ contentType, data, value, encoding string }{
		"json":   {"application/geo+json; charset=utf-8", "{\r\n\n \"n\": 12345678901234567890\n}", `{"n":12345678901234567890}`, ""},
		"broken": {"application/json", "{\n", `"{\n"`, ""},
		"empty":  {"text/plain", "", `""`, ""},
		"bytes":  {"image/png", "\xff\n", `"/wo="`, "base64"},
		forgery:  {"text/plain", forgery, `"x\r\n\r\nevent: reset\rdata: {}\n\n"`, ""},
	} {
		f.rows.Store(key, handlers.Result{Data: []byte(c.data), ContentType: c.contentType})
		got := n.watch("values=true&key=doc/" + url.QueryEscape(key)).next()
		require.Equal(t, []string{"rebuilt", key, c.value, c.encoding}, []string{got.name, got.Key, string(got.Value), got.Encoding})
	}
	f.rows.Store("gone", handlers.ErrAbsent)
	gone := n.watch("values=true&key=doc/gone").next()
	require.True(t, gone.Absent)
	require.Nil(t, gone.Value)
}

func TestAggregateResumesOnAnotherNode(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	one, other := f.node(server.Options{}), f.node(server.Options{})

	stream := one.watch("aggregate=board")
	onConnect := stream.lastID
	f.rebuild("board", "1", text("seen"))
	require.Equal(t, "1", stream.next().Key)
	require.NoError(t, stream.body.Close())
	f.rebuild("board", "2", text("missed"))

	resumed := other.watch("aggregate=board", "Last-Event-ID: "+stream.lastID)
	require.Equal(t, "2", resumed.next().Key)
	f.rebuild("board", "3", text("live"))
	require.Equal(t, "3", resumed.next().Key)
	require.Equal(t, "1", other.watch("aggregate=board", "Last-Event-ID: "+onConnect).next().Key)
}

func TestUselessCursorGetsResetAndThenLiveEvents(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	f.rebuild("board", "1", text("before"))

	for _, cursor := range []string{"garbage", "-1", "99999999999999-0"} {
		stream := n.watch("aggregate=board", "Last-Event-ID: "+cursor)
		reset := stream.next()
		require.Equal(t, "reset board", reset.name+" "+reset.Aggregate, cursor)
		f.rebuild("board", "2", text(cursor))
		require.Equal(t, "2", stream.next().Key, cursor)
	}
}

func TestCloseEndsStreamsAndLeavesReads(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{})
	stream := n.watch("aggregate=doc")

	n.Close()
	stream.ends()
	n.get("/v1/watch?aggregate=doc").turnsAway("shutting down")
	n.get("/v1/values/board/1").is("1")
}

func TestWatcherPastTheCapIsToldToComeBack(t *testing.T) {
	t.Parallel()
	deltas := make(chan int, 1000)
	n := startFleet(t).node(server.Options{MaxWatchers: 1, Hooks: server.Hooks{Watchers: func(_ string, delta int) { deltas <- delta }}})
	first := n.watch("key=board/1&key=board/2")
	require.Equal(t, 1, testenv.Receive(t, deltas))

	n.get("/v1/watch?key=board/1").turnsAway("limit of 1 ")
	require.NoError(t, first.body.Close())
	require.Equal(t, -1, testenv.Receive(t, deltas))
	require.Equal(t, "1", n.watch("key=board/1").next().Key)
}

func TestBadWatchIsRefusedForGood(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(server.Options{})
	for _, query := range []string{"", "key=board/1&aggregate=doc", "aggregate=board&aggregate=doc", "key=board/x", "key=board/1&values=y"} {
		n.get("/v1/watch?"+query).fails(400, "invalid")
	}
	n.get("/v1/watch?aggregate=bored").fails(404, "unknown-aggregate")
	longest := strings.Repeat("key=doc/"+url.QueryEscape(strings.Repeat("é", 256))+"&", 256)
	n.watch(longest)
	require.Contains(t, n.get("/v1/watch?"+longest+"key=doc/1").fails(413, "too-large"), "256")
}
