package server_test

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
	"github.com/settle/settle/worker/workertest"
)

// pipes is a listener with no socket, so that deadlines follow a bubble's clock.
type pipes chan net.Conn

func (p pipes) Accept() (net.Conn, error) {
	if conn, ok := <-p; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (p pipes) Close() error { close(p); return nil }
func (pipes) Addr() net.Addr { return &net.UnixAddr{} }

func TestQuietStreamGetsHeartbeatsUntilItsReaderStalls(t *testing.T) {
	const heartbeat, stall = 15 * time.Second, 25 * time.Second
	workertest.Run(t, func(w *worker.Worker) {
		w.Handle("board", handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) { return text(""), nil }))
	}, func(t *testing.T, c *client.Client) {
		var watchers atomic.Int64
		srv, err := server.New(c.Redis(), server.Options{Hooks: server.Hooks{
			Watchers: func(_ string, delta int) { watchers.Add(int64(delta)) },
		}})
		require.NoError(t, err)
		listener := make(pipes)
		ctx, stop := context.WithCancel(t.Context())
		var serving sync.WaitGroup
		serving.Go(func() { _ = srv.Serve(ctx, listener) })
		defer serving.Wait()
		defer stop()

		near, far := net.Pipe()
		defer near.Close()
		require.NoError(t, near.SetDeadline(time.Now().Add(5*heartbeat)))
		listener <- far
		_, err = io.WriteString(near, "GET /v1/watch?aggregate=board HTTP/1.1\r\nHost: localhost\r\n\r\n")
		require.NoError(t, err)
		response, err := http.ReadResponse(bufio.NewReader(near), nil)
		require.NoError(t, err)
		defer response.Body.Close()
		stream := &eventSource{tb: t, lines: bufio.NewReader(response.Body)}
		require.Contains(t, stream.block(), "retry")

		for range 4 { // past the server's own read and write timeouts
			last := time.Now()
			require.Contains(t, stream.block(), ":")
			require.Equal(t, heartbeat, time.Since(last))
		}

		time.Sleep(heartbeat + stall - time.Millisecond)
		require.EqualValues(t, 1, watchers.Load())
		time.Sleep(time.Millisecond)
		synctest.Wait()
		require.Zero(t, watchers.Load())
	})
}
