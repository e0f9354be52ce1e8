package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/server"
)

func TestReceiptReadsItsWriteOnAnotherNode(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	writer, reader := f.node(server.Options{}), f.node(server.Options{})
	const key = "12345678901234567890" // more digits than a float holds
	reader.get("/v1/values/board/" + key).is(key)

	for _, body := range []string{
		`{"aggregate":"board","key":"` + key + `"}`,
		`{"aggregate":"board","key":` + key + `}`,
		"\uFEFF\r\n" + `[{"Aggregate":"board","KEY":` + key + `,"now":1}]` + "\r\n",
		`{"aggregate":"board","prefix":"123"}`,
		`{"aggregate":"board","all":true}`,
	} {
		f.rows.Store(key, text(body))
		receipts := writer.post(body).receipts()
		require.Len(t, receipts, 1)
		reader.get("/v1/values/board/" + key + "?after=" + receipts[0]).is(body)
	}
	require.Len(t, writer.post(`[{"aggregate":"board","key":1},{"aggregate":"doc"}]`).receipts(), 2)
	require.JSONEq(t, `{"receipts":[]}`, writer.post(`[]`).body)
}

func TestOneBadEventSendsNone(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	f.stop() // so that whatever is sent stays in the stream
	const good = `{"aggregate":"doc","key":"a"}`

	for bad, cause := range map[string]string{
		`{"key":"a"}`:                              "name is missing",
		`{"aggregate":"board","key":"x"}`:          "board",
		`{"aggregate":"doc","key":4.2}`:            "whole number",
		`{"aggregate":"doc","key":"a","all":true}`: "only one",
		`"doc"`: "not a JSON object",
	} {
		detail := n.post("["+good+","+bad+"]").fails(400, "invalid")
		require.Contains(t, detail, "event 2 of 2")
		require.Contains(t, detail, cause)
	}
	n.post("["+good+`,{"aggregate":"dog"}]`).fails(404, "unknown-aggregate")
	for _, body := range []string{"", "[" + good + ",", good + good, "aggregate=doc"} {
		require.Contains(t, n.post(body).fails(400, "invalid"), "not valid JSON")
	}

	sent := func() int64 { return f.client.Redis().XLen(t.Context(), "settle:{doc}:events").Val() }
	require.Zero(t, sent())
	n.post(good).receipts()
	require.EqualValues(t, 1, sent())
}

func TestPostPastALimitNamesIt(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(server.Options{})
	f.stop()
	events := func(count int) string {
		return "[" + strings.Repeat(`{"aggregate":"doc"},`, count-1) + `{"aggregate":"doc"}]`
	}

	require.Len(t, n.post(events(10_000)).receipts(), 10_000)
	require.Contains(t, n.post(events(10_001)).fails(413, "too-large"), "10,000")
	huge := strings.Repeat(" ", 4<<20) + "[]"
	require.Contains(t, n.post(huge, "Expect: 100-continue").fails(413, "too-large"), "4 MiB")
	chunked := io.MultiReader(strings.NewReader(huge))
	require.Contains(t, n.do(http.MethodPost, "/v1/invalidations", chunked).fails(413, "too-large"), "4 MiB")
}

func TestTooFewReplicasIsNoAcceptance(t *testing.T) {
	t.Parallel()
	startFleet(t).node(server.Options{WaitReplicas: 1}).post(`{"aggregate":"doc"}`).fails(503, "not-replicated")
}
