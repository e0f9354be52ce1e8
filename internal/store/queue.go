package store

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/settle/settle/internal/store/script"
)

// A Policy says when an aggregate's keys are rebuilt. Scripts read it as JSON.
type Policy struct {
	Debounce     Millis `json:"debounce"`
	MaxWait      Millis `json:"max_wait"`
	Leading      bool   `json:"leading"`
	Cooldown     Millis `json:"cooldown"`
	TTL          Millis `json:"ttl"`
	Refresh      Millis `json:"refresh"`
	Lazy         bool   `json:"lazy"`
	Concurrency  int    `json:"concurrency"`
	MaxRequested int    `json:"max_requested"`
	MaxAttempts  int    `json:"max_attempts,omitempty"`
	Revision     string `json:"revision"`
	Wiring       Wiring `json:"wiring,omitzero"`
}

// A Definition is what the fleet knows of an aggregate.
type Definition struct {
	Policy
	Timeout    Millis `json:"timeout"`
	KeyPattern string `json:"key_pattern"`
	Public     bool   `json:"public"`
	Tags       bool   `json:"tags,omitempty"`
	// SideEffects says that the handler is run for what it does, so no audit may run it.
	SideEffects bool `json:"side_effects,omitempty"`
}

// A Queue is a worker's handle on one aggregate.
type Queue struct {
	Aggregate string
	Timeout   time.Duration // of a rebuild
	store     *Store
	keys      keys
	script    []string
	policy    string
	wiring    string // its ID
}

// Queue returns the handle through which a worker runs an aggregate under a policy.
func (s *Store) Queue(aggregate string, policy Policy) *Queue {
	k := s.keys(aggregate)
	return &Queue{Aggregate: aggregate, store: s, keys: k, script: k.script(), policy: encode(policy), wiring: policy.Wiring.ID}
}

// encode is for types that always have a JSON form.
func encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// A step is a script that a worker runs under its policy.
type step[Args, Results any] struct {
	script script.Script[underPolicy[Args], Results]
}

type underPolicy[Args any] struct {
	Policy string `lua:"policy"`
	Args   Args   `lua:",inline"`
}

func newStep[Args, Results any](name string) step[Args, Results] {
	return step[Args, Results]{newScript[underPolicy[Args], Results](name)}
}

func (s step[Args, Results]) call(q *Queue, args Args) script.Call[Results] {
	return s.script.With(q.script, underPolicy[Args]{q.policy, args})
}

func (s step[Args, Results]) run(ctx context.Context, q *Queue, args Args) (Results, error) {
	return s.call(q, args).Run(ctx, q.store.rdb)
}

var prepareStep = newStep[keyList, script.None]("prepare")

// Prepare makes the consumer group if it is missing, and schedules those of the
// warm keys that have no value.
func (q *Queue) Prepare(ctx context.Context, warm []string) error {
	for {
		page := warm[:min(len(warm), MaxBatch)]
		_, err := prepareStep.run(ctx, q, keyList{page})
		if warm = warm[len(page):]; err != nil || len(warm) == 0 {
			return err
		}
	}
}

// MaxBatch is the most keys that one script takes.
const MaxBatch = 1000

// WakeChannel is where scripts tell workers that work comes sooner.
func (q *Queue) WakeChannel() string { return q.keys.wake() }

// WakeDelay reads a message of the wake channel. Anything else means now.
func WakeDelay(message string) time.Duration {
	n, _ := strconv.ParseInt(message, 10, 64)
	return new(delay(max(n, 0))).duration()
}
