package worker

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// retryAfter is the pause after a failed call to Redis.
const retryAfter = 100 * time.Millisecond

var (
	errStarting  = errors.New("the worker has not started")
	errMigrating = errors.New("the worker is converting Redis's data to storage format 2")
	errDraining  = errors.New("the worker is shutting down")
	errStopped   = errors.New("the worker has stopped")
)

// health knows whether events flow, and logs an outage once, however many loops meet it.
type health struct {
	log zerolog.Logger

	mu      sync.Mutex
	phase   error            // nil while running
	failing map[string]error // by loop
	since   time.Time
	said    string
}

func newHealth(log zerolog.Logger) *health {
	return &health{log: log, phase: errStarting, failing: map[string]error{}}
}

func (h *health) enter(phase error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.phase = phase
}

// explain enters a phase that keeps the worker from starting, and logs it unless that was the last thing said.
func (h *health) explain(phase error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.phase = phase
	if h.said != phase.Error() {
		h.said = phase.Error()
		h.log.Warn().Msg(h.said)
	}
}

// observe records how a loop's last call went.
func (h *health) observe(loop string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	wasFailing := len(h.failing) > 0
	if err != nil {
		h.failing[loop] = err
	} else {
		delete(h.failing, loop)
	}
	switch isFailing := len(h.failing) > 0; {
	case isFailing && !wasFailing:
		h.since = time.Now()
		h.log.Error().Err(err).Msg("Redis is unreachable; retrying until it is back")
	case wasFailing && !isFailing:
		h.log.Info().Stringer("after", time.Since(h.since).Round(time.Millisecond)).Msg("Redis is back")
	}
}

// forget takes a loop that has ended.
func (h *health) forget(loop string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.failing, loop)
}

func (h *health) check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, err := range h.failing {
		return fmt.Errorf("the worker cannot reach Redis: %w", err)
	}
	return h.phase
}
