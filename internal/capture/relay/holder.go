package relay

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// A row can be taken only once, so one fleet holds an outbox at a time. The table settle_fleet says which.
const (
	holdTerm       = 6 * time.Second
	renewHoldEvery = holdTerm / 3
)

const heldByAnother = "another fleet, with another Redis or namespace, takes its rows, so this one stands by; stop one of them, or give each a database of its own"

// A hold is what settle_fleet says.
type hold struct {
	isKept bool // or else the table is missing or closed to the relay, and any fleet takes rows
	hasRow bool // a crash empties the table on PostgreSQL
	isOurs bool
	fleet  string
	term   string // changes when a fleet takes over
	left   time.Duration
}

func (h hold) isAnothers() bool { return h.isKept && !h.isOurs }

// condition lets no row be taken once another fleet has taken over.
func (h hold) condition(d dialect) string {
	if !h.isKept {
		return "true"
	}
	return fmt.Sprintf("exists (select 1 from %s where id = %s and fleet = '%s')", install.FleetTable, d.holdID, store.Digest(h.fleet))
}

// A holder keeps the outbox for its fleet.
type holder struct {
	renewing sync.Mutex
	identity atomic.Pointer[string] // of the fleet; it outlasts a Redis that is emptied
	latest   atomic.Pointer[hold]
}

func (r *Relay) keepHold(ctx context.Context) {
	var pause time.Duration
	for wake.Sleep(ctx, pause) {
		limited, cancel := context.WithTimeout(ctx, stepTimeout)
		h, err := r.renewHold(limited)
		pause = renewHoldEvery
		if err != nil || !h.isOurs { // its pump reports an outage
			pause = retryInterval
		}
		if err == nil && !h.isKept {
			pause = renewHoldEvery
		}
		cancel()
	}
	r.releaseHold(context.WithoutCancel(ctx))
}

// currentHold returns the latest, or finds out.
func (r *Relay) currentHold(ctx context.Context) (hold, error) {
	if h := r.holder.latest.Load(); h != nil {
		return *h, nil
	}
	return r.renewHold(ctx)
}

func (r *Relay) renewHold(ctx context.Context) (hold, error) {
	r.holder.renewing.Lock()
	defer r.holder.renewing.Unlock()
	if err := r.learnIdentity(ctx); err != nil {
		return hold{}, err
	}
	h, err := r.readHold(ctx)
	// Of a fleet's replicas, only the first to come writes.
	if isDue := h.left <= 0 || h.isOurs && h.left < holdTerm-renewHoldEvery*3/4; err == nil && h.isKept && isDue {
		h, err = r.takeHold(ctx, h)
	}
	if err != nil {
		return h, err
	}
	switch last := r.holder.latest.Swap(&h); {
	case h.isAnothers() && (last == nil || !last.isAnothers()):
		r.log.Warn().Msg("outbox: " + heldByAnother)
	case h.isOurs && last != nil && last.isAnothers():
		r.log.Info().Msg("outbox taken over")
	}
	return h, nil
}

func (r *Relay) learnIdentity(ctx context.Context) error {
	last, offered := r.holder.identity.Load(), rand.Text()
	if last != nil {
		offered = *last
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, renewHoldEvery/2)
		defer cancel()
	}
	identity, err := fleet.Identity(ctx, r.store, offered)
	switch {
	case err == nil:
		r.holder.identity.Store(&identity)
	case last == nil: // or else the fleet keeps its outbox while its Redis is down
		return fmt.Errorf("asking Redis which fleet this is: %w", err)
	}
	return nil
}

func (r *Relay) readHold(ctx context.Context) (h hold, err error) {
	var (
		holder string
		left   int64
	)
	h.fleet = *r.holder.identity.Load()
	if !r.hasFleetTable(ctx) {
		return h, nil
	}
	query := fmt.Sprintf("select fleet, term, held_until - %s from %s where id = %s", r.dialect.now, install.FleetTable, r.dialect.holdID)
	err = r.db.QueryRowContext(ctx, query).Scan(&holder, &h.term, &left)
	h.hasRow = err == nil
	if !h.hasRow && !errors.Is(err, sql.ErrNoRows) {
		r.watch.checked.Store(nil) // the table may be gone
		return h, err
	}
	h.isKept, h.isOurs, h.left = true, holder == store.Digest(h.fleet), time.Duration(left)*time.Millisecond
	return h, nil
}

// hasFleetTable errs on the side of yes: reading the table then fails too.
func (r *Relay) hasFleetTable(ctx context.Context) bool {
	found, err := r.findings(ctx)
	return err != nil || found.HasFleetTable
}

// takeHold does nothing if another has been quicker.
func (r *Relay) takeHold(ctx context.Context, seen hold) (hold, error) {
	term, until := seen.term, fmt.Sprintf("%s + %d", r.dialect.now, holdTerm.Milliseconds())
	if !seen.isOurs {
		term = store.Digest(rand.Text())
	}
	ours := store.Digest(seen.fleet)
	statement := fmt.Sprintf("update %s set fleet = '%s', term = '%s', held_until = %s where held_until <= %s", install.FleetTable, ours, term, until, r.dialect.now)
	switch {
	case seen.isOurs:
		statement = fmt.Sprintf("update %s set held_until = %s where fleet = '%s'", install.FleetTable, until, ours)
	case !seen.hasRow:
		statement = fmt.Sprintf("insert into %s (id, fleet, term, held_until) values (%s, '%s', '%s', %s)", install.FleetTable, r.dialect.holdID, ours, term, until)
	}
	_, writeErr := r.db.ExecContext(ctx, statement)
	h, err := r.readHold(ctx)
	if err == nil && writeErr != nil && !h.isOurs && h.left <= 0 {
		err = fmt.Errorf("writing to %s: %w", install.FleetTable, writeErr)
	}
	return h, err
}

// releaseHold spares the next fleet a wait, as when a developer's Redis goes with the process.
func (r *Relay) releaseHold(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	h := r.holder.latest.Load()
	if h == nil || !h.isOurs {
		return
	}
	reports, err := fleet.Feeds(ctx, r.store)
	for _, report := range reports {
		if report.IsOf(r.answerer.Dependency) && report.Replicas > 1 {
			return
		}
	}
	if err != nil {
		return
	}
	_, _ = r.db.ExecContext(ctx, fmt.Sprintf("update %s set held_until = 0 where fleet = '%s'", install.FleetTable, store.Digest(h.fleet)))
	if found := r.watch.latest.Load(); found != nil && found.Needs != nil {
		_ = install.ReleaseNeeds(ctx, r.db, found.Needs)
	}
}
