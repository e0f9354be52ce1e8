// Package embedded runs miniredis as an in-memory stand-in for Redis, for
// development, the demo and tests. Nothing in it survives the process.
package embedded

import (
	"context"
	"sync"
	"time"

	"github.com/alicebob/miniredis/v2"
)

const ttlTick = 25 * time.Millisecond

// A Server is an in-memory Redis on a TCP address.
type Server struct {
	mini   *miniredis.Miniredis
	stop   context.CancelFunc
	ticker sync.WaitGroup
}

// Listen starts a Server on addr, such as "127.0.0.1:0".
func Listen(addr string) (*Server, error) {
	s := &Server{mini: miniredis.NewMiniRedis()}
	if err := s.mini.StartAddr(addr); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.ticker.Go(func() { s.passTime(ctx) })
	return s, nil
}

// passTime stands in for ClockTTL, which would scan every key on every command.
func (s *Server) passTime(ctx context.Context) {
	tick := time.NewTicker(ttlTick)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			// A fixed step: after a stall, keys expire late rather than early.
			s.mini.FastForward(ttlTick)
		}
	}
}

// Addr returns the host and port that the Server listens on.
func (s *Server) Addr() string { return s.mini.Addr() }

// Close stops the Server and drops its data.
func (s *Server) Close() {
	s.stop()
	s.ticker.Wait()
	s.mini.Close()
}
