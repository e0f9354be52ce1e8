package store

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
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
	Revision     string `json:"revision"`
}

// A Definition is what the fleet knows of an aggregate.
type Definition struct {
	Policy
	Timeout    Millis `json:"timeout"`
	KeyPattern string `json:"key_pattern"`
	Public     bool   `json:"public"`
}

// A Queue is a worker's handle on one aggregate.
type Queue struct {
	Aggregate string
	store     *Store
	keys      keys
	script    []string
	policy    string
}

// Queue returns the handle through which a worker runs an aggregate under a policy.
func (s *Store) Queue(aggregate string, policy Policy) *Queue {
	k := s.keys(aggregate)
	return &Queue{Aggregate: aggregate, store: s, keys: k, script: k.script(), policy: encode(policy)}
}

// encode is for types that always have a JSON form.
func encode[T any](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}

// args starts a step's arguments, with room for n more.
func (q *Queue) args(n int) []any { return append(make([]any, 0, n+1), q.policy) }

func (q *Queue) run(ctx context.Context, script *redis.Script, args []any) *redis.Cmd {
	return script.Run(ctx, q.store.rdb, q.script, args...)
}

var prepareScript = step("prepare")

// Prepare makes the consumer group if it is missing, and schedules those of the
// warm keys that have no value.
func (q *Queue) Prepare(ctx context.Context, warm []string) error {
	if len(warm) == 0 {
		return q.run(ctx, prepareScript, q.args(0)).Err()
	}
	for keys := range slices.Chunk(warm, MaxBatch) {
		if err := q.run(ctx, prepareScript, appendStrings(q.args(len(keys)), keys)).Err(); err != nil {
			return err
		}
	}
	return nil
}

// MaxBatch is the most keys that one script takes.
const MaxBatch = 1000

func appendStrings(args []any, values []string) []any {
	for _, value := range values {
		args = append(args, value)
	}
	return args
}

// WakeChannel is where scripts tell workers that work comes sooner.
func (q *Queue) WakeChannel() string { return q.keys.wake() }

// WakeDelay reads a message of the wake channel. Anything else means now.
func WakeDelay(message string) time.Duration {
	n, _ := strconv.ParseInt(message, 10, 64)
	return microseconds(max(n, 0))
}
