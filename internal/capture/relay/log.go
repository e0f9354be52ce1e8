package relay

import (
	"context"
	"errors"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

// standbyReadInterval is how soon a relay takes over the log.
const standbyReadInterval = time.Second

// readerName shows which fleet has the slot.
func readerName(h hold) string { return "settle " + store.Digest(h.fleet) }

// keepReadingLog reads it whenever no other relay does.
func (r *Relay) keepReadingLog(ctx context.Context) {
	reader := &wal.Reader{DB: r.db, Rules: r.readLogRules, Send: r.sendFound}
	for range wake.Every(ctx, standbyReadInterval) {
		err := r.readLog(ctx, reader)
		if errors.Is(err, wal.ErrTaken) {
			err = nil
		}
		if ctx.Err() == nil {
			r.logState.note(err)
		}
	}
}

func (r *Relay) readLog(ctx context.Context, reader *wal.Reader) error {
	found, err := r.findings(ctx)
	if err != nil {
		return err
	}
	h, err := r.currentHold(ctx)
	if err != nil || h.isAnothers() {
		return err
	}
	if !found.CanReadLog { // a gap says why
		wal.DropIdleSlot(ctx, r.db)
		return nil
	}
	// One that cannot send must leave the slot to the others.
	if r.logState.lastFailure() != nil {
		if _, err := fleet.Skipped(ctx, r.store); err != nil {
			return err
		}
	}
	reader.Name = readerName(h)
	return reader.Read(ctx)
}

func (r *Relay) readLogRules(ctx context.Context) ([]*trigger.Table, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// Only now that the slot is ours can no other fleet's reader come between.
	if h, err := r.readHold(ctx); err != nil {
		return nil, err
	} else if !h.isOurs {
		return nil, wal.ErrTaken
	}
	rules, err := install.ReadLogRules(ctx, r.db)
	r.logRules.Store(&rules)
	return rules.Tables, err
}

// sendFound makes rows of what was found, as a trigger would have.
func (r *Relay) sendFound(ctx context.Context, found []wal.Found) error {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if h := r.holder.latest.Load(); !h.isOurs || !r.watch.latest.Load().CanReadLog {
		return wal.ErrTaken
	}
	var plain, lookups []row
	send := func() error {
		err := errors.Join(r.sendOrSkip(ctx, r.sendRows, plain), r.sendOrSkip(ctx, r.sendLookups, lookups))
		plain, lookups = nil, nil
		return err
	}
	for _, f := range found {
		for _, rule := range f.Rules {
			if rule.Target.Lookup != nil && !f.IsAll {
				lookups = appendRows(lookups, rule, f)
			} else {
				plain = appendRows(plain, rule, f)
			}
			if len(plain)+len(lookups) >= batchSize {
				if err := send(); err != nil {
					return err
				}
			}
		}
	}
	err := send()
	if err == nil {
		r.logState.note(nil)
	}
	return err
}

func appendRows(rows []row, rule trigger.Rule, f wal.Found) []row {
	target := rule.Target
	all := event.Invalidation{Aggregate: target.Aggregate, All: true, Reason: f.Cause}
	if f.IsAll || target.All && len(f.Texts) > 0 {
		return append(rows, row{inv: all})
	}
	for _, text := range f.Texts {
		next := row{inv: all}
		if isEveryPrefix := target.Prefix != nil && text == ""; target.Lookup != nil {
			next.lookup, next.args = target.Lookup.ID, text
		} else if !isEveryPrefix {
			next.inv = target.With(text)
			next.inv.Reason = f.Cause
			next.fault = validate(next.inv)
		}
		rows = append(rows, next)
	}
	return rows
}

// drainLog returns the aggregates whose streams Redis refuses.
func (r *Relay) drainLog(ctx context.Context, found *install.Findings, h hold) (refused map[string]error, err error) {
	tokens, err := install.NoteNeeds(ctx, r.db, found.Needs)
	if err != nil {
		return nil, err
	}
	slot, err := wal.CatchUp(ctx, r.db, readerName(h), install.LookupSteps(found.Needs))
	if err != nil {
		return nil, err
	}
	return r.healNeeds(ctx, found, tokens, slot)
}

var errMakingSlot = errors.New("its replication slot is being made, which waits until the transactions that are writing have ended")

func (r *Relay) measureLog(ctx context.Context, feed *fleet.Feed) error {
	slot, err := wal.ReadSlot(ctx, r.db)
	if slot.Name == "" {
		return err
	}
	feed.Slot = &fleet.Slot{Name: slot.Name, Lag: slot.Lag, Held: slot.Held}
	if slot.IsActive && slot.Confirmed == 0 {
		return errMakingSlot
	}
	return nil
}
