package main

import (
	"context"
	"net"
	"sync"
	"time"
)

// startDelayLine returns an address that leads to the server, and holds each of its replies back.
func (t *trial) startDelayLine(ctx context.Context, server string, delay time.Duration) (addr string, err error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	var running sync.WaitGroup
	running.Go(func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := new(net.Dialer).DialContext(ctx, "tcp", server)
			if err != nil {
				_ = near.Close()
				continue
			}
			running.Go(func() { copyLate(far, near, 0) })
			running.Go(func() { copyLate(near, far, delay) })
		}
	})
	t.onClose(func() { // the children have gone by then, and their connections with them
		_ = listener.Close()
		running.Wait()
	})
	return listener.Addr().String(), nil
}

// copyLate writes each piece delay after it was read, so that pipelined replies wait together.
func copyLate(to, from net.Conn, delay time.Duration) {
	type piece struct {
		data []byte
		due  time.Time
	}
	pieces := make(chan piece, 1024)
	go func() {
		defer close(pieces)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if err != nil {
				return
			}
			pieces <- piece{data: append([]byte(nil), buffer[:n]...), due: time.Now().Add(delay)}
		}
	}()
	for p := range pieces {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction ends both
	}
	_ = to.Close()
}
