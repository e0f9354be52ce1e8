package embedded

import (
	"bytes"
	"context"
	"net"
	"sync"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
)

// InBubble returns a client of a new in-memory Redis that uses no socket, so
// that it follows the clock of a testing/synctest bubble. Call stop at the end.
func InBubble() (rdb *redis.Client, stop func()) {
	mini := miniredis.NewMiniRedis()
	mini.ClockTTL(true)
	var pumps sync.WaitGroup
	rdb = redis.NewClient(&redis.Options{
		Addr: "127.0.0.1:0", // never dialled; go-redis would look a name up, outside the bubble
		// No command may wait for a connection: go-redis would take a timer from a
		// global pool, and the runtime aborts when a timer crosses a bubble's edge.
		PoolSize: 1 << 15, ReadBufferSize: 4 << 10, WriteBufferSize: 4 << 10,
		Dialer: func(context.Context, string, string) (net.Conn, error) {
			conn, err := mini.Dial()
			if err != nil {
				return nil, err
			}
			out := &outbound{Conn: conn, more: sync.NewCond(new(sync.Mutex))}
			pumps.Go(out.pump)
			return out, nil
		},
	})
	return rdb, func() {
		_ = rdb.Close()
		mini.Close()
		pumps.Wait()
	}
}

// outbound gives a net.Pipe the send buffer of a socket. Without one a pipeline
// deadlocks: the server writes its first reply while the client is still writing.
type outbound struct {
	net.Conn
	more   *sync.Cond
	queued bytes.Buffer
	closed bool
}

func (o *outbound) Write(p []byte) (int, error) {
	o.more.L.Lock()
	defer o.more.L.Unlock()
	if o.closed {
		return 0, net.ErrClosed
	}
	o.more.Signal()
	return o.queued.Write(p)
}

func (o *outbound) Close() error {
	o.more.L.Lock()
	o.closed = true
	o.more.Signal()
	o.more.L.Unlock()
	return o.Conn.Close()
}

func (o *outbound) pump() {
	for {
		o.more.L.Lock()
		for o.queued.Len() == 0 && !o.closed {
			o.more.Wait()
		}
		data, closed := bytes.Clone(o.queued.Next(o.queued.Len())), o.closed
		o.more.L.Unlock()
		if closed {
			return
		}
		if _, err := o.Conn.Write(data); err != nil {
			_ = o.Close()
		}
	}
}
