package fault

import (
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/settle/settle/test/fault/history"
)

// A source is the app behind every aggregate: it serves counters, and records
// each rebuild that reaches it.
type source struct {
	*recorder
	failing, hanging, noisyHanging atomic.Bool
	ambushes                       [workers]chan func()
}

func newSource(r *recorder) *source {
	s := &source{recorder: r}
	for i := range s.ambushes {
		s.ambushes[i] = make(chan func())
	}
	return s
}

// ambush calls strike while the worker is in the middle of a rebuild, just
// before it gets its answer. If it starts none soon, strike is called anyway.
func (s *source) ambush(worker int, strike func()) {
	struck := make(chan struct{})
	caught := func() { <-struck }
	select {
	case s.ambushes[worker] <- caught:
	case <-time.After(lease / 2):
	}
	defer close(struck)
	strike()
}

func (s *source) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	rebuild := history.Rebuild{Outcome: history.Running}
	rebuild.Worker, _ = strconv.Atoi(req.Header.Get("Worker"))
	rebuild.Fence, _ = strconv.ParseInt(req.Header.Get("Settle-Fence"), 10, 64)

	var sub *subject
	var index int
	s.update(strings.TrimPrefix(req.URL.Path, "/"), func(known *subject) {
		sub, index = known, len(known.Rebuilds)
		rebuild.Span = history.Span{From: s.now(), To: history.Forever}
		rebuild.Body = fmt.Sprintf(`{"count":%d,"fence":%d}`, sub.count, rebuild.Fence)
		if sub.Aggregate == steady {
			rebuild.Body = fmt.Sprintf(`{"half":%d}`, sub.count/2)
		}
		sub.Rebuilds = append(sub.Rebuilds, rebuild)
	})
	if sub == nil {
		_, _ = io.WriteString(w, "retired")
		return
	}
	select {
	case sub.started <- struct{}{}:
	default:
	}

	outcome := s.work(req, sub, rebuild.Worker)
	// Recorded before the answer leaves, so the commit surely comes later.
	s.locked(func() { sub.Rebuilds[index].To, sub.Rebuilds[index].Outcome = s.now(), outcome })
	if outcome != history.Answered {
		http.Error(w, "injected failure", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = io.WriteString(w, rebuild.Body)
}

func (s *source) work(req *http.Request, sub *subject, worker int) history.Outcome {
	live := pause(req.Context(), sub.takes)
	for live && (s.hanging.Load() || sub.Noisy && s.noisyHanging.Load()) {
		live = pause(req.Context(), 50*time.Millisecond)
	}
	switch {
	case !live:
		return history.Cancelled
	case s.failing.Load():
		return history.Failed
	}
	select {
	case caught := <-s.ambushes[worker]:
		caught()
	default:
	}
	return history.Answered
}
