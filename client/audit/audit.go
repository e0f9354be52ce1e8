// Package audit finds the invalidations that an app forgets to send.
//
// An audit has a worker rebuild keys that read as fresh. If a value changes, and no
// invalidation of its key turns up, the stored one was wrong. The rebuild has healed it.
// In a test, make a change as the app does, and require that [Run] finds nothing wrong.
package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// Options configure [Run]. The zero value of each gives its default.
type Options struct {
	// Sample is how many stored keys to check, picked at random: 100 by default.
	Sample int
	// Grace is how long after its commit an app may take to send an invalidation: 2s by default.
	// Outboxes, routes and on_change are waited for, however long they take.
	Grace time.Duration
	// Progress is called as keys are done.
	Progress func(done, total int)
}

// A Report says what an audit found. Its lists are never nil.
type Report struct {
	Aggregate string    `json:"aggregate"`
	Checked   int       `json:"checked"` // all keys of the sample
	Right     int       `json:"right"`
	Skipped   int       `json:"skipped"` // they were stale, or an invalidation came meanwhile
	Wrong     []Finding `json:"wrong"`
	Unstable  []Finding `json:"unstable"` // the handler gives other bytes each time
	Failed    []Finding `json:"failed"`   // their rebuild did
}

// A Finding is a key, and what is the matter with it.
type Finding struct {
	Key     string `json:"key"`
	Differs string `json:"differs,omitempty"`
	Error   string `json:"error,omitempty"`
}

// ErrRefused means that an audit of the aggregate would do harm, or could tell nothing.
var ErrRefused = errors.New("cannot be audited")

// Run audits an aggregate. With an error, the Report has what was found before it.
func Run(ctx context.Context, c *client.Client, aggregate string, opts Options) (Report, error) {
	s := store.New(c.Redis(), c.Namespace())
	r := &run{
		store: s, barrier: proof.New(s, wake.NewHub(c.Redis())), grace: cmp.Or(opts.Grace, 2*time.Second),
		Report: Report{Aggregate: aggregate, Wrong: []Finding{}, Unstable: []Finding{}, Failed: []Finding{}},
	}
	if opts.Sample < 0 || opts.Grace < 0 {
		return r.Report, fmt.Errorf("%w: Sample and Grace may not be negative", event.ErrInvalid)
	}
	if err := r.checkAggregate(ctx); err != nil {
		return r.Report, err
	}
	stored, err := queue.Of(s, aggregate).CountKeys(ctx)
	total := min(cmp.Or(opts.Sample, 100), stored)
	for done := 0; done < total && err == nil; {
		next := min(done+pageSize, total)
		var keys []string
		if keys, err = queue.Of(s, aggregate).SampleKeys(ctx, stored, total, done, next); err == nil {
			err = r.checkPage(ctx, slices.Compact(keys))
		}
		done = next
		if opts.Progress != nil && err == nil {
			opts.Progress(done, total)
		}
	}
	return r.Report, err
}

// A run is one call of Run.
type run struct {
	Report
	store   *store.Store
	barrier *proof.Barrier
	grace   time.Duration
}

func (r *run) checkAggregate(ctx context.Context) error {
	if err := cmp.Or(event.CheckAggregate(r.Aggregate), r.store.RequireFormat(ctx)); err != nil {
		return err
	}
	catalog, err := fleet.Catalog(ctx, r.store)
	if err != nil {
		return err
	}
	isHandled, err := fleet.IsHandled(ctx, r.store, r.Aggregate)
	switch definition := catalog[r.Aggregate]; {
	case err != nil:
		return err
	case !isHandled:
		return fmt.Errorf("%s: %w", r.Aggregate, client.ErrNoWorker)
	case definition.SideEffects:
		return fmt.Errorf("%s %w: its handler is run for its side effects", r.Aggregate, ErrRefused)
	case definition.Refresh > 0:
		return fmt.Errorf("%s %w: it has refresh, so its values may change with no invalidation", r.Aggregate, ErrRefused)
	}
	// Before any rebuild: without a barrier there can be no verdict.
	reached, err := r.barrier.Reach(ctx, r.Aggregate)
	if err == nil && reached.IsBlind {
		return fmt.Errorf("%s %w: it can change with no invalidation, as `settle status` explains", r.Aggregate, ErrRefused)
	}
	return err
}
