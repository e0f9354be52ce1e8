package ops

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// A State is what a key is waiting for.
type State string

// The states. All but Overdue, NotProved and NoWorker come from the store.
const (
	Fresh      State = "fresh"
	Overdue    State = "overdue"
	NotProved  State = "unproved"
	Missing    State = "missing"
	Debouncing State = "debouncing"
	Cooldown   State = "cooldown"
	Capped     State = "capped"
	Running    State = "running"
	Retrying   State = "retrying"
	Parked     State = "parked"
	Dormant    State = "dormant"
	Paused     State = "paused"
	NoWorker   State = "no_worker"
)

// What holds a Capped or Overdue key back.
const (
	ByConcurrency = "concurrency"  // the aggregate's own cap
	BySlots       = "slots"        // the workers' slots, connections or memory
	ByBreaker     = "breaker"      // most of the aggregate's rebuilds fail
	ByRedisMemory = "redis_memory" // Redis has no room for the value
)

// An Inspection says why a key's value is as old as it is. Its times are on Redis's clock.
type Inspection struct {
	Aggregate string    `json:"aggregate"`
	Key       string    `json:"key"`
	State     State     `json:"state"`
	Detail    string    `json:"detail"` // the state in words
	Now       time.Time `json:"now"`
	Until     time.Time `json:"until,omitzero"`       // the end of the wait, or of the lease
	UntilWhat string    `json:"until_what,omitempty"` // what happens then, in words
	CappedBy  string    `json:"capped_by,omitempty"`
	Lane      string    `json:"lane,omitempty"`   // that it waits in
	Worker    string    `json:"worker,omitempty"` // that holds the lease

	Stale      bool      `json:"stale"`
	StaleSince time.Time `json:"stale_since,omitzero"`
	AsOf       time.Time `json:"as_of,omitzero"` // the value reflects every change that committed before
	Unproved   *Unproved `json:"unproved,omitempty"`
	Events     int       `json:"events,omitempty"`
	Reason     string    `json:"reason,omitempty"`
	Backlog    int64     `json:"backlog"` // the aggregate's unread events, which may concern the key

	Failures int       `json:"failures,omitempty"`
	Error    string    `json:"error,omitempty"`
	FailedAt time.Time `json:"failed_at,omitzero"`

	Version   int64     `json:"version,omitempty"`
	BuiltAt   time.Time `json:"built_at,omitzero"`
	RefreshAt time.Time `json:"refresh_at,omitzero"` // when an idle key's is due, or was
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	Tags      []string  `json:"tags,omitempty"`
	// Statements are the forms of those that followed code ran for the value.
	Statements []string `json:"statements,omitempty"`
}

// Inspect says what one key is waiting for. It starts no rebuild.
func (f Fleet) Inspect(ctx context.Context, aggregate, key string) (Inspection, error) {
	if err := event.CheckKey(key); err != nil {
		return Inspection{}, err
	}
	// The backlog first: an event that leaves it meanwhile then shows on the key.
	s, err := f.survey(ctx, aggregate)
	if err != nil {
		return Inspection{}, err
	}
	if s.redis, err = conditionOf(f.store.Condition(ctx, f.store.Keys(aggregate))); err != nil {
		return Inspection{}, err
	}
	states, err := queue.Of(f.store, aggregate).Inspect(ctx, key)
	if err != nil {
		return Inspection{}, err
	}
	// A key from before the pattern changed can still be looked at.
	if State(states[0].State) == Missing {
		if err := s.checkKey(key); err != nil {
			return Inspection{}, err
		}
	}
	in := s.inspection(states[0])
	err = f.nameStatements(ctx, &in)
	return in, err
}

// nameStatements puts them in place of the tags that stand for them.
func (f Fleet) nameStatements(ctx context.Context, in *Inspection) error {
	ids, others := reads.SplitTags(in.Tags)
	if ids == nil {
		return nil
	}
	_, stored, err := queue.Of(f.store, in.Aggregate).Forms(ctx)
	for id, form := range reads.ParseBook(stored) {
		if slices.Contains(ids, id) {
			in.Statements = append(in.Statements, form.Text)
		}
	}
	in.Tags = others
	slices.Sort(in.Statements)
	return err
}

func (s survey) checkKey(key string) error {
	pattern, err := template.ParsePattern(s.definition.KeyPattern)
	if err != nil {
		return fmt.Errorf("the key_pattern of %s: %w", s.name, err)
	}
	if err := pattern.Check(key); err != nil {
		return fmt.Errorf("%w: %w", event.ErrInvalid, err)
	}
	return nil
}

func (s survey) inspection(k queue.KeyState) Inspection {
	in := Inspection{
		Aggregate: s.name, Key: k.Key, State: State(k.State), Now: k.Now.UTC(), Until: k.Until.UTC(), Lane: k.Lane,
		Stale: k.OwedSince != 0 || State(k.State) == Dormant, StaleSince: k.OwedSince.UTC(), Events: k.Events, Reason: k.Reason, Backlog: s.stats.Backlog,
		Failures: k.Failures, Error: k.Error, FailedAt: k.Failed.UTC(),
		Version: k.Version, BuiltAt: k.Built.UTC(), RefreshAt: k.Refresh.UTC(), ExpiresAt: k.Expires.UTC(), Tags: k.Tags,
	}
	if colon := strings.LastIndexByte(k.Owner, ':'); colon >= 0 {
		in.Worker = k.Owner[:colon]
	}
	if in.State == Fresh && k.Refresh != 0 && k.Refresh <= k.Now {
		in.State = Overdue
	}
	if in.Error == "" {
		s.recallFailure(&in)
	}
	isIdle := in.State == Fresh || in.State == Overdue
	settled := isIdle && s.stats.Backlog == 0 && s.stats.Walks == 0
	isDue := in.State == Capped || in.State == Overdue && !s.stats.Paused
	switch {
	case len(s.workers) == 0 && !settled && in.State != Dormant:
		in.State, in.Until = NoWorker, time.Time{}
	case len(s.workers) > 0 && isDue:
		in.CappedBy = s.cappedBy()
	}
	s.judge(&in, k)
	if !in.Until.IsZero() {
		in.UntilWhat = endOf[in.State]
	}
	in.Detail = strings.Join(append([]string{s.explain(in)}, s.caveats(in)...), " ")
	return in
}

// judge does what a read would.
func (s survey) judge(in *Inspection, k queue.KeyState) {
	proof := s.stats.Proof
	if proof == nil || k.Version == 0 {
		return
	}
	value := values.Value{Header: state.Value{Fence: k.Fence}, Freshness: values.Freshness{IsOwed: in.Stale}}
	value.Judge(proof, k.Key, k.Tags, new(state.Record))
	in.AsOf = value.AsOf.UTC()
	if value.Doubt == nil {
		return
	}
	in.Stale, in.Unproved = true, unprovedBy(value.Doubt, proof)
	if s.redis.isReadOnly {
		in.Unproved.Reason = readOnly
	}
	if in.State == Fresh {
		in.State = NotProved
	}
}

// recallFailure fills in a failure that the key's record has already forgotten.
func (s survey) recallFailure(in *Inspection) {
	failures := unretriedOf(s.stats)
	for _, failure := range failures {
		// The trace was read first, and the key may have been built since.
		if failure.Key == in.Key && !in.BuiltAt.After(failure.FailedAt) {
			in.Error, in.FailedAt = failure.Error, failure.FailedAt
		}
	}
}

func (s survey) cappedBy() string {
	switch limit := int64(s.definition.Concurrency); {
	case s.stats.BreakerError != "":
		return ByBreaker
	case s.stats.NoRoom:
		return ByRedisMemory
	case limit > 0 && s.stats.Running >= limit:
		return ByConcurrency
	}
	return BySlots
}
