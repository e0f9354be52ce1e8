package queue

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// An Audit looks at some keys of one aggregate. Mark drops an event that a value covers, so an audit's
// own rebuild could hide an honest one. The records of the keys that it listens for count those too.
type Audit struct {
	queue  *Queue
	token  string
	events map[string]int // that each key had heard when listening began
}

// auditLease is how long a dead audit keeps others out, and its keys counting.
const auditLease = 30 * time.Second

// An AuditStep is what an Audit does to each key.
type AuditStep int

// The steps.
const (
	AuditListen  AuditStep = iota // begin to count its events
	AuditRebuild                  // ask for a rebuild, with no event and so in the bulk lane
	AuditLook                     // only report
)

// An AuditState is what a step has found.
type AuditState struct {
	Held   bool // or else another audit is at work, or this one has lapsed
	Paused bool
	Keys   []AuditedKey
}

// An AuditedKey is the state of one key under audit.
type AuditedKey struct {
	Fence   state.Fence // of its value, if it has one
	Busy    bool        // a rebuild is running, or on the way
	Error   string
	Excused bool // an event, or a new revision, would explain a change
}

// NewAudit returns an Audit. It does not ask Redis yet.
func (q *Queue) NewAudit() *Audit {
	return &Audit{queue: q, token: rand.Text(), events: map[string]int{}}
}

const auditTurn = "auditing"

// Step takes a step on up to store.MaxBatch keys.
func (a *Audit) Step(ctx context.Context, step AuditStep, keys ...string) (found AuditState, err error) {
	tx := a.queue.begin()
	if isOurs, err := fleet.TakeTurn(ctx, tx.store, tx.keys.Keys, auditTurn, a.token, auditLease); !isOurs {
		return found, err
	}
	fields := append(slices.Clone(keys), pausedField, definitionsField, walksField)
	for _, key := range keys {
		fields = append(fields, tagsField(key))
	}
	if err = tx.look(ctx, slices.Clip(fields)...); err == nil && tx.number(walksField) != 0 {
		for _, key := range keys {
			fields = append(fields, tx.walksOver(key)...)
		}
		err = tx.look(ctx, fields...)
	}
	if err != nil {
		return found, err
	}

	defs := parseDefinitions(tx.known[definitionsField])
	isDeploying := differ(defs, revisionOf) || differ(defs, originOf)
	found = AuditState{Held: true, Paused: tx.known[pausedField] != "", Keys: make([]AuditedKey, len(keys))}
	err = tx.run(ctx, tx.eachKey(keys, func(i int, e *entry) {
		if step == AuditListen {
			a.events[e.name] = e.Audit.Events
		}
		// A key that has stopped counting, as one does that was purged, may have missed anything.
		hasLapsed := step != AuditListen && e.Audit.Until == 0
		if term := state.ToMillis(auditLease); !hasLapsed && e.Audit.Until.Sub(e.Now) < term/2 {
			e.Audit.Until = e.Now.Add(term)
		}
		tx.hearWalksEarly(e)
		if e.Value.IsOutdated { // it does not claim to be right
			found.Keys[i] = AuditedKey{Excused: true}
			return
		}
		if step == AuditRebuild {
			e.Ask()
		}
		found.Keys[i] = AuditedKey{
			Fence: e.Value.Fence, Busy: e.IsBusy(), Error: e.Failure.Error,
			Excused: hasLapsed || e.Audit.Events != a.events[e.name] || e.OwedSince() != 0 || isDeploying,
		}
	}), nil)
	return found, err
}

// Close lets another audit begin.
func (a *Audit) Close(ctx context.Context) error {
	q := a.queue
	if isOurs, err := fleet.TakeTurn(ctx, q.store, q.keys.Keys, auditTurn, a.token, auditLease); !isOurs {
		return err
	}
	err := q.begin().update(ctx, slices.Collect(maps.Keys(a.events)), func(_ int, e *entry) { e.Audit = state.Audit{} })
	return cmp.Or(err, q.store.Redis().Del(ctx, q.keys.Named(auditTurn)).Err())
}

// AuditTotals are the results of all of an aggregate's audits.
type AuditTotals struct {
	Counts    map[string]int64 // by result
	LastWrong WrongKey
}

// A WrongKey is one whose value had changed with no invalidation.
type WrongKey struct {
	Key     string    `json:"key"`
	Differs string    `json:"differs"`
	At      time.Time `json:"at"`
}

const lastWrongField = "last_wrong"

// CountAudits adds to the totals.
func (q *Queue) CountAudits(ctx context.Context, more AuditTotals) error {
	pipe := q.store.Redis().Pipeline()
	for result, count := range more.Counts {
		pipe.HIncrBy(ctx, q.keys.audits(), result, count)
	}
	if !more.LastWrong.At.IsZero() {
		pipe.HSet(ctx, q.keys.audits(), lastWrongField, store.JSON(more.LastWrong))
	}
	_, err := pipe.Exec(ctx)
	return err
}

func (t *AuditTotals) parse(stored map[string]string) (err error) {
	for name, value := range stored {
		if t.Counts == nil {
			t.Counts = map[string]int64{}
		}
		if name == lastWrongField {
			err = json.Unmarshal([]byte(value), &t.LastWrong)
		} else {
			t.Counts[name], _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return err
}
