package routes_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill-redisstream/pkg/redisstream"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

func watermillEntry(payload string) []string {
	return []string{"_watermill_message_uuid", "u", "metadata", "", "payload", payload}
}

func TestMessageFillsTheKeyOrIsRejectedWithItsCause(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	for i, c := range []struct {
		template   string
		entry      []string
		key, cause string
	}{
		{"{id}", []string{"id", "42"}, "42", ""},
		{"{id}", []string{"ID", "42"}, "42", ""},
		{"{id}", []string{"id", "1", "payload", `{"id":2}`}, "1", ""},
		{"{id}/{payload.id}", []string{"payload", `{"id":2}`}, "2/2", ""},
		{"{data.team.id}", []string{"data", `{"team":{"id":"é"}}`}, "é", ""},
		{"{id}", watermillEntry(`{"id":9223372036854775807}`), "9223372036854775807", ""},
		{"{id}", watermillEntry("\uFEFF{\"Id\":1, \"id\":2}\r\n"), "2", ""},
		{"{a.b}:{items.1.id}", watermillEntry(`{"a.b":"x","items":[{"id":1},{"id":18446744073709551615}]}`), "x:18446744073709551615", ""},
		{"{payload}", watermillEntry("not JSON"), "not JSON", ""},
		{"fixed", watermillEntry("\xff\x00"), "fixed", ""},
		{"{id}", []string{"_watermill_message_uuid", "u", "metadata", "not msgpack", "payload", `{"id":3}`}, "3", ""},

		{"{id}", []string{"other", "1"}, "", "field id is missing"},
		{"{id}", watermillEntry(`{"id":null}`), "", "field id is missing or null"},
		{"{id}", watermillEntry(`{"id":4.2e1}`), "", "write a whole number"},
		{"{id}", watermillEntry(`{"id":[1,2]}`), "", "write a string or a whole number"},
		{"{id}", watermillEntry(`{"id":1,"id":2}`), "", "given twice"},
		{"{id}", watermillEntry(`{"id":1`), "", "not valid JSON"},
		{"{id}", watermillEntry("{\"id\":\"\xe9\"}"), "", "UTF-8"},
		{"{id}", []string{"id", "\xe9"}, "", "UTF-8"},
		{"{team.id}", watermillEntry(`{"team":7}`), "", "not a JSON object"},
		{"{id}", []string{"id", strings.Repeat("x", 513)}, "", "the limit is 512"},
	} {
		name := "case" + strconv.Itoa(i)
		require.NoError(t, rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: name, Values: c.entry}).Err())
		r := start(t, rdb, routes.Route{Source: routes.Stream(name), Invalidate: []event.Target{{Aggregate: name, Key: c.template}}})
		testenv.Until(t, name+" is handled", func() bool { return len(emitted(t, rdb, name))+len(rejections(t, rdb, name)) > 0 })
		r.stop()
		if c.cause == "" {
			require.Equal(t, []event.Invalidation{{Aggregate: name, Key: c.key}}, emitted(t, rdb, name), rejections(t, rdb, name))
		} else {
			require.Empty(t, emitted(t, rdb, name))
			require.Contains(t, rejections(t, rdb, name)[0], c.cause)
		}
	}
}

func TestBadMessageHoldsUpNeitherOtherTargetsNorLaterMessages(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	add(t, rdb, "id", "1")
	add(t, rdb, "id", "2", "team", "red")
	start(t, rdb, routes.Route{Name: "both", Source: routes.Stream("app"), Invalidate: []event.Target{
		{Aggregate: "team", Prefix: "{team}/"}, {Aggregate: "board", Key: "{id}"},
	}})
	awaitDrained(t, rdb, 1)
	awaitKeys(t, rdb, "board", "1", "2")
	require.Equal(t, []event.Invalidation{{Aggregate: "team", Prefix: "red/"}}, emitted(t, rdb, "team"))
	require.Len(t, rejections(t, rdb, "team"), 1)
	require.Contains(t, rejections(t, rdb, "team")[0], `{"id":"1"}`)
	require.Contains(t, rejections(t, rdb, "team")[0], "route both")
}

func TestWhenPassesOnlyMessagesThatMatchEveryField(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	add(t, rdb, "id", "plain", "reason", "solve", "live", "true")
	add(t, rdb, watermillEntry(`{"id":"json","reason":"ban","live":true}`)...)
	add(t, rdb, "id", "wrong", "reason", "login", "live", "true")
	add(t, rdb, "id", "half", "reason", "solve")
	add(t, rdb, watermillEntry(`{"reason":"login","live":{}}`)...)
	add(t, rdb, watermillEntry(`{"reason":"solve`)...)

	route := byID
	route.When = map[string][]string{"reason": {"solve", "ban"}, "live": {"true"}}
	start(t, rdb, route)
	awaitDrained(t, rdb, 1)
	awaitKeys(t, rdb, "board", "plain", "json")
	require.Len(t, rejections(t, rdb, "board"), 1, "only the one that cannot be judged")
}

func TestReasonAndTraceAreCarriedOn(t *testing.T) {
	t.Parallel()
	const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	rdb := testenv.StartRedis(t).Client()
	publisher, err := redisstream.NewPublisher(redisstream.PublisherConfig{Client: rdb}, nil)
	require.NoError(t, err)
	msg := message.NewMessage("u", []byte(`{"id":1,"reason":"solve"}`))
	msg.Metadata.Set("Traceparent", trace)
	require.NoError(t, publisher.Publish("app", msg))
	add(t, rdb, "id", "1", "reason", "solve", "traceparent", trace)

	start(t, rdb, byID)
	awaitDrained(t, rdb, 1)
	want := event.Invalidation{Aggregate: "board", Key: "1", Reason: "solve", TraceParent: trace}
	require.Equal(t, []event.Invalidation{want, want}, emitted(t, rdb, "board"))
}
