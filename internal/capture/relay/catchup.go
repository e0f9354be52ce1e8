package relay

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
	"time"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
)

const slowestCatchUpPoll = 20 * time.Millisecond

// catchUp is a proof.CatchUp. A row stays visible until some relay has sent it, so it is
// enough that none is left of those that are visible now.
func (r *Relay) catchUp(ctx context.Context) (pass fleet.Pass, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	found, refused, err := r.currentFindings(ctx)
	if err != nil {
		return pass, err
	}
	// Redis may have lost them since the last inspection, and other processes have nothing else to go by.
	if err := r.shareSpellings(ctx, found, r.spec.AggregatesElsewhere()); err != nil {
		return pass, err
	}
	pass = fleet.Pass{Except: map[string]string{}, Blind: found.BlindSpots, Doubts: map[string][]state.Doubt{}}
	for _, gap := range found.Gaps {
		for _, aggregate := range gap.Aggregates {
			pass.Except[aggregate] = gap.Text
		}
	}
	exceptRefused(pass.Except, refused)
	if pass.Except[""] != "" {
		return pass, nil
	}

	h, err := r.currentHold(ctx)
	if err == nil && !h.isAnothers() {
		err = r.drainAll(ctx, found, h, pass.Except)
	}
	if err == nil && !h.isAnothers() {
		err = r.keepForms(ctx, found, &pass)
	}
	if err != nil {
		return pass, err
	}
	// Only now: rows are also gone if another fleet has taken them, or the database has lost them.
	wasAnothers := h.isAnothers()
	if h, err = r.readHold(ctx); err == nil && h.isKept && !h.hasRow {
		h, err = r.renewHold(ctx)
	}
	if err != nil {
		return pass, err
	}
	if wasAnothers || h.isAnothers() {
		pass.Except[""] = heldByAnother
	}
	pass.Source, refused, err = r.healHistory(ctx, h)
	pass.Source = store.Digest(pass.Source)
	exceptRefused(pass.Except, refused)
	return pass, err
}

func exceptRefused(except map[string]string, refused map[string]error) {
	for aggregate, cause := range refused {
		except[aggregate] = fmt.Sprintf("Redis refuses the stream of %s: %v", aggregate, cause)
	}
}

func (r *Relay) drainAll(ctx context.Context, found *install.Findings, h hold, except map[string]string) error {
	if err := r.drain(ctx, except); err != nil || r.db.Dialect != database.Postgres {
		return err
	}
	if found.CanReadLog {
		refused, err := r.drainLog(ctx, found, h)
		exceptRefused(except, refused)
		if err != nil {
			return err
		}
	}
	refused, err := r.healSkipped(ctx)
	exceptRefused(except, refused)
	return err
}

// drain goes round again while there are lookups, once for each step that a path can have. A lookup
// can miss a key because of a later commit, whose own row then carries that key.
func (r *Relay) drain(ctx context.Context, except map[string]string) error {
	pumps := r.pumps()
	for range follow.MostSteps + 1 {
		highest, err := r.idsOf(ctx, pumps, "max", "true")
		if err == nil {
			err = r.awaitSent(ctx, pumps, highest, except)
		}
		if hadLookups := len(highest) > 1 && highest[1].Valid; err != nil || !hadLookups {
			return err
		}
	}
	return nil
}

// idsOf returns the highest or lowest id of each table, all from one snapshot.
func (r *Relay) idsOf(ctx context.Context, pumps []*pump, function, condition string) ([]sql.NullInt64, error) {
	ids, queries, into := make([]sql.NullInt64, len(pumps)), make([]string, len(pumps)), make([]any, len(pumps))
	for i, p := range pumps {
		queries[i], into[i] = fmt.Sprintf("(select %s(id) from %s where %s)", function, p.source.name(), condition), &ids[i]
	}
	return ids, r.db.QueryRowContext(ctx, "select "+strings.Join(queries, ", ")).Scan(into...)
}

func (r *Relay) awaitSent(ctx context.Context, pumps []*pump, highest []sql.NullInt64, except map[string]string) (err error) {
	lowest, hasHurried := highest, false
	return wake.Until(ctx, slowestCatchUpPoll, func() (isDone bool, err error) {
		if hasHurried {
			barred := r.sender.Barred()
			exceptRefused(except, barred)
			if lowest, err = r.idsOf(ctx, pumps, "min", r.dialect.notOf(barred)); err != nil {
				return false, err
			}
		}
		isDone, hasHurried = true, true
		for i, p := range pumps {
			if highest[i].Valid && lowest[i].Valid && lowest[i].Int64 <= highest[i].Int64 {
				isDone = false
				p.hurry.Raise()
			}
		}
		return isDone, nil
	})
}
