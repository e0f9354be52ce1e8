package server

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/text"
)

// heartbeatEvery is under the idle timeouts of common proxies.
const heartbeatEvery = 15 * time.Second

// A stream writes one SSE response. A write that fails or stalls cancels it.
type stream struct {
	w       http.ResponseWriter
	control *http.ResponseController
	cancel  context.CancelFunc

	writing   sync.Mutex
	heartbeat *time.Timer
	ended     bool

	deadline    sync.Mutex
	interrupted bool
}

func newStream(w http.ResponseWriter, cancel context.CancelFunc) *stream {
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store, no-transform")
	w.Header().Set("X-Accel-Buffering", "no") // for nginx
	return &stream{w: w, control: http.NewResponseController(w), cancel: cancel}
}

// retry is jittered, so that a node's watchers do not all come back at once.
func retry() []byte { return fmt.Appendf(nil, "retry: %d\n\n", 500+rand.IntN(2000)) }

// begin sends the headers. The cursor lets a browser resume even if it gets no event first.
func (s *stream) begin(cursor string) {
	flight.Aside(func() { s.send(cursor, retry()) })
	s.writing.Lock()
	defer s.writing.Unlock()
	s.heartbeat = time.AfterFunc(heartbeatEvery, func() { s.send("", []byte(":\n\n")) })
}

// comment sends a line that browsers skip, for whoever looks with curl.
func (s *stream) comment(line string) { s.send("", fmt.Appendf(nil, ": %s\n\n", text.Printable(line))) }

func (s *stream) send(id string, frame []byte) {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.ended {
		return
	}
	s.deadline.Lock()
	if !s.interrupted {
		_ = s.control.SetWriteDeadline(writeDeadline(len(frame)).Add(heartbeatEvery))
	}
	s.deadline.Unlock()

	if id != "" {
		_, _ = io.WriteString(s.w, "id: "+id+"\n")
	}
	if _, err := s.w.Write(frame); err != nil || s.control.Flush() != nil {
		s.cancel()
	}
	if s.heartbeat != nil {
		s.heartbeat.Reset(heartbeatEvery)
	}
}

// interrupt ends the stream promptly, even in the middle of a stalled write.
func (s *stream) interrupt() {
	s.deadline.Lock()
	defer s.deadline.Unlock()
	if !s.interrupted {
		s.interrupted = true
		_ = s.control.SetWriteDeadline(time.Now().Add(time.Second))
	}
	s.cancel()
}

// end writes the last frame. Nothing touches the ResponseWriter after it.
func (s *stream) end() {
	s.send("", retry())
	s.deadline.Lock()
	s.interrupted = true
	s.deadline.Unlock()
	s.writing.Lock()
	defer s.writing.Unlock()
	s.ended = true
	if s.heartbeat != nil {
		s.heartbeat.Stop()
	}
}
