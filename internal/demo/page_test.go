package demo

import (
	"context"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func TestAForeignPageCanNeitherPressTheButtonsNorRead(t *testing.T) {
	t.Parallel()
	d, listener := start(t), listen(t)
	ctx, stop := context.WithCancel(t.Context())
	var serve errgroup.Group
	serve.Go(func() error { return d.Serve(ctx, listener) })
	t.Cleanup(func() {
		stop()
		require.NoError(t, serve.Wait())
	})
	own := listener.Addr().String()
	send := func(method, path, host, origin string) int {
		req, err := http.NewRequestWithContext(t.Context(), method, "http://"+own+path, nil)
		require.NoError(t, err)
		req.Host = host
		if origin != "" {
			req.Header.Set("Origin", origin)
		}
		resp, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		return resp.StatusCode
	}

	before := d.activity().Events
	for _, path := range []string{"/demo/burst", "/demo/kill"} {
		for _, origin := range []string{"http://foreign.example", "http://127.0.0.1:1", "null"} {
			require.Equal(t, http.StatusForbidden, send(http.MethodPost, path, own, origin), "%s from %s", path, origin)
		}
		// A foreign name that resolves to loopback is its own origin.
		require.Equal(t, http.StatusForbidden, send(http.MethodPost, path, "foreign.example", "http://foreign.example"), path)
		require.Equal(t, http.StatusNotFound, send(http.MethodGet, path, own, ""), "%s as an image", path)
	}
	require.Equal(t, http.StatusForbidden, send(http.MethodGet, "/demo/activity", "localhost.foreign.example", ""))
	require.Equal(t, before, d.activity().Events)

	require.Equal(t, http.StatusNoContent, send(http.MethodPost, "/demo/burst", own, "http://"+own))
	require.Greater(t, d.activity().Events, before)
	for _, host := range []string{"localhost:8470", "[::1]:8470", "127.0.0.1"} {
		require.Equal(t, http.StatusOK, send(http.MethodGet, "/", host, ""), host)
	}
}
