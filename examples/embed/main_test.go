package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestVoterSeesTheirOwnVote(t *testing.T) {
	redis := testenv.StartRedis(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	done := make(chan error, 1)
	go func() { done <- run(ctx, redis.Addr, listener) }()

	call := func(method, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, "http://"+listener.Addr().String()+path, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	testenv.Until(t, "the worker answers", func() bool { return call(http.MethodGet, "/polls/lunch") == "nobody has voted\n" })

	call(http.MethodPost, "/polls/lunch/soup")
	call(http.MethodPost, "/polls/lunch/rice")
	receipt := call(http.MethodPost, "/polls/lunch/soup")
	require.JSONEq(t, `{"rice":1,"soup":2}`, call(http.MethodGet, "/polls/lunch?after="+receipt))

	stop()
	require.NoError(t, testenv.Receive(t, done))
}
