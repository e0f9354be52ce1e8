// Package queue keeps the records of the package state in Redis, and moves them.
//
// Go decides, and Redis only checks. A transaction reads some records, runs transitions on
// them, and has apply.lua write the results unless a record has changed meanwhile. The one
// other writer is take.lua, which hands due keys to a worker. Neither script knows a policy.
package queue

import (
	"embed"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/lease"
	"github.com/settle/settle/internal/store/script"
)

//go:embed *.lua
var sources embed.FS

var (
	files       = script.Files{sources, lease.Lua}
	lookScript  = script.New(files, "look")
	applyScript = script.New(files, "apply")
	takeScript  = script.New(files, "take")
)

// ErrUnprepared means that Redis does not know the aggregate, or not this worker's definition of it.
var ErrUnprepared = errors.New("no worker has prepared the aggregate")

// A Queue is a handle on one aggregate's keys.
type Queue struct {
	Aggregate string
	store     *store.Store
	keys      keys
	scripted  []string // the keys that scripts are given
	worker    *Worker  // nil for anyone else, who goes by the last definition that a worker has left
}

// A Worker is what a Queue knows of the worker that it serves.
type Worker struct {
	ID         string
	Definition store.Definition
	// Tenant, if set, returns the fair_by value of a key.
	Tenant func(key string) string
	// Wake is told what the Queue's own writes publish on the wake channel.
	Wake func(Wake)
	// Voided, if set, is told why the Queue has voided the aggregate.
	Voided func(cause string)
	// Source, if set, returns the zero Source if the worker does not know it just now, or stands by.
	Source func() Source

	notedField string
	isFull     atomic.Bool // Redis was, at the last write
	hasBreaker atomic.Bool // at the last claim
}

// Of returns the handle of a reader or an operator.
func Of(s *store.Store, aggregate string) *Queue {
	k := s.Keys(aggregate)
	return &Queue{Aggregate: aggregate, store: s, keys: keys{k}, scripted: []string{k.State(), k.Absent(), k.Events()}}
}

// Run returns the handle through which a worker runs an aggregate.
func Run(s *store.Store, aggregate string, w *Worker) *Queue {
	q := Of(s, aggregate)
	q.worker, w.notedField = w, notedField(w.Definition)
	return q
}

// judgeFormat takes the aggregate's own.
func (q *Queue) judgeFormat(stored string) error {
	if stored == "" || stored == store.Migrating {
		return ErrUnprepared
	}
	return q.store.JudgeFormat(stored)
}

// A Wake tells workers of new work. Pub/Sub may lose it, so sweeps find the same.
type Wake struct {
	Due     time.Duration // until a key is, or store.Never
	Forward bool          // there is something for dependents
	From    string        // the worker that sent it, if any
}

// WakeChannel is where a Wake is published.
func (q *Queue) WakeChannel() string { return q.keys.Named("wake") }

func (w Wake) String() string {
	text := strconv.FormatInt(w.Due.Microseconds(), 10) + " " + w.From
	if w.Due == store.Never {
		text = "- " + w.From
	}
	if w.Forward {
		text += " forward"
	}
	return text
}

// ParseWake reads a message of the wake channel. Anything else means that a key is due now.
func ParseWake(message string) Wake {
	due, rest, _ := strings.Cut(message, " ")
	from, _, forward := strings.Cut(rest, " ")
	if due == "-" {
		return Wake{Due: store.Never, Forward: forward, From: from}
	}
	micros, _ := strconv.ParseInt(due, 10, 64)
	return Wake{Due: time.Duration(min(max(micros, 0), longestDelay.Microseconds())) * time.Microsecond, Forward: forward, From: from}
}

// longestDelay keeps a far-off time from overflowing into the past.
const longestDelay = 24 * time.Hour

// delayUntil returns store.Never for no time.
func delayUntil(at, now state.Time) time.Duration {
	if at == 0 {
		return store.Never
	}
	return min(max(at.Sub(now), 0), state.ToMillis(longestDelay)).Duration()
}
