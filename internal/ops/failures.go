package ops

import (
	"context"
	"fmt"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
)

// How many failing keys or rejected events are listed for one aggregate.
const (
	DefaultLimit = 20
	MaxLimit     = store.MaxBatch
)

// CheckLimit returns an error matching event.ErrInvalid for a limit out of range.
func CheckLimit(limit int) error {
	if limit < 1 || limit > MaxLimit {
		return fmt.Errorf("%w: the limit must be a number from 1 to %d", event.ErrInvalid, MaxLimit)
	}
	return nil
}

// A Page is the newest part of a list.
type Page[T any] struct {
	Total int64 `json:"total"`
	Items []T   `json:"items"`
}

// Failing lists an aggregate's keys whose last rebuild failed, the latest failure first.
func (f Fleet) Failing(ctx context.Context, aggregate string, limit int) (page Page[Inspection], err error) {
	if err := CheckLimit(limit); err != nil {
		return page, err
	}
	s, err := f.survey(ctx, aggregate)
	if err != nil {
		return page, err
	}
	states, err := queue.Of(f.store, aggregate).Failing(ctx, limit)
	if err != nil {
		return page, err
	}
	page.Items = make([]Inspection, 0, len(states))
	for _, state := range states {
		if state.Failures > 0 { // or it has just recovered
			page.Items = append(page.Items, s.inspection(state))
		}
	}
	page.Total = total(len(page.Items), limit, s.stats.Failing)
	return page, nil
}

// A Failure is the trace of a rebuild that failed and is not retried, as when only a reader asked for it.
type Failure struct {
	Key      string    `json:"key"`
	Error    string    `json:"error"`
	FailedAt time.Time `json:"failed_at"`
}

func unretriedOf(stats queue.Stats) (failures []Failure) {
	for _, f := range stats.Unretried {
		failures = append(failures, Failure{Key: f.Key, Error: f.Error, FailedAt: f.At.UTC()})
	}
	return failures
}

// A Rejection is an event that caused no rebuild, because it can never be valid.
type Rejection struct {
	Aggregate string    `json:"aggregate"`
	At        time.Time `json:"at"`
	Source    string    `json:"source"` // its ID in the stream, or the route or outbox row that it came from
	Cause     string    `json:"cause"`
	Event     string    `json:"event"`
}

// Rejected lists an aggregate's rejected events, newest first.
func (f Fleet) Rejected(ctx context.Context, aggregate string, limit int) (page Page[Rejection], err error) {
	if err := CheckLimit(limit); err != nil {
		return page, err
	}
	s, err := f.survey(ctx, aggregate)
	if err != nil {
		return page, err
	}
	found, err := delivery.Rejected(ctx, f.store, aggregate, limit)
	if err != nil {
		return page, err
	}
	page.Items = make([]Rejection, len(found))
	for i, r := range found {
		page.Items[i] = Rejection{Aggregate: aggregate, At: r.At, Source: r.Source, Cause: r.Cause, Event: r.Event}
	}
	page.Total = total(len(found), limit, s.stats.Rejected)
	return page, nil
}

// total squares a list with a count that was taken a moment before it.
func total(listed, limit int, counted int64) int64 {
	if listed < limit {
		return int64(listed)
	}
	return max(int64(listed), counted)
}
