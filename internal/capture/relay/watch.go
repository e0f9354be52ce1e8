package relay

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store/fleet"
)

// inspectEvery is how often a replica looks that answers no barrier. It needs to know how keys are spelled.
const inspectEvery = 10 * time.Second

// A watch is a relay's repeated inspection of its database.
type watch struct {
	inspector *install.Inspector
	running   flight.Next[*install.Findings]
	first     flight.Group[struct{}, *install.Findings]
	latest    atomic.Pointer[install.Findings] // nil until one has succeeded

	checking  flight.Next[check]
	checked   atomic.Pointer[check] // the last whose changes have all been made good
	hasHealed bool                  // the first findings
	history   map[string]string     // likewise; only catchUp touches it
	needs     map[string]string     // the same
}

// A check is an inspection, and the invalidations that it calls for.
type check struct {
	schemaVersion install.SchemaVersion
	at            time.Time
	found         *install.Findings
	refused       map[string]error
}

// keepWatch looks more often while there is a gap, since someone is likely to be mending it.
func (r *Relay) keepWatch(ctx context.Context) {
	var pause time.Duration
	for wake.Sleep(ctx, pause) {
		found, _, err := r.currentFindings(ctx)
		if err == nil {
			err = r.shareSpellings(ctx, found, r.spec.ListedAggregates())
		}
		pause = inspectEvery
		if err != nil || len(found.Gaps) > 0 {
			pause = fleet.ReportEvery
		}
		if err != nil {
			r.log.Debug().Err(err).Msg("outbox not inspected") // its pump reports an outage
		}
	}
}

// findings returns the latest, or waits for the first.
func (r *Relay) findings(ctx context.Context) (*install.Findings, error) {
	if found := r.watch.latest.Load(); found != nil {
		return found, nil
	}
	return r.watch.first.Do(ctx, struct{}{}, r.inspect)
}

// currentFindings makes good all changes so far that fired no trigger, except in the aggregates whose streams Redis refuses.
func (r *Relay) currentFindings(ctx context.Context) (found *install.Findings, refused map[string]error, err error) {
	c, err := r.watch.checking.Do(ctx, func(ctx context.Context, _ int) (check, error) {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		return r.check(ctx)
	})
	return c.found, c.refused, err
}

// check inspects only if the schema may have changed, since every barrier waits for it.
func (r *Relay) check(ctx context.Context) (c check, err error) {
	if c.found, err = r.findings(ctx); err != nil {
		return c, err
	}
	// Values may have been built under the first findings, so their schema hashes come first.
	if !r.watch.hasHealed {
		if _, err := r.healSchema(ctx, c.found); err != nil {
			return c, err
		}
		r.watch.hasHealed = true
	}
	last, earlier := r.watch.checked.Load(), c.found
	if r.spec.WatchesTables() {
		if c.schemaVersion, err = install.ReadSchemaVersion(ctx, r.db, c.found); err != nil {
			return c, err
		}
	}

	if last != nil {
		hasGaps, age := len(c.found.Gaps) > 0, time.Since(last.at)
		isSameSchema := c.schemaVersion == last.schemaVersion && c.schemaVersion != install.SchemaVersion{}
		// A gap may have come of a passing fault. With no triggers to watch, there is little to find.
		if isSameSchema && (!hasGaps || age < fleet.ReportEvery) || !r.spec.WatchesTables() && !hasGaps && age < inspectEvery {
			return c, nil
		}
		if c.schemaVersion.SessionDefaults != last.schemaVersion.SessionDefaults { // or a rebuild could get a session that has the old ones
			wake.Sleep(ctx, database.SessionsFollowWithin)
		}
	}

	c.at = time.Now()
	if c.found, err = r.inspect(ctx); err != nil {
		return c, err
	}
	// An inspection that an installation overtakes sees half of each state, and a gap that never was.
	if len(c.found.Gaps) > 0 && c.schemaVersion != (install.SchemaVersion{}) {
		if now, err := install.ReadSchemaVersion(ctx, r.db, earlier); err == nil && now != c.schemaVersion {
			c.schemaVersion = now
			if c.found, err = r.inspect(ctx); err != nil {
				return c, err
			}
		}
	}
	if c.refused, err = r.healSchema(ctx, c.found); err == nil && len(c.refused) == 0 {
		r.watch.checked.Store(new(c))
	}
	return c, err
}

// noticePartitions looks at the schema before it lets a row of a new partition cause a rebuild. If that
// partition were dropped again before the next look, nothing would show that a value has its rows.
func (r *Relay) noticePartitions(ctx context.Context, rows []row) (err error) {
	found := r.watch.latest.Load()
	isOfNewPartition := func(next row) bool {
		dot := strings.LastIndexByte(next.inv.Reason, '.') // a trigger's is TABLE.CHANGE
		return dot > 0 && found.MayBeNewPartition(next.inv.Aggregate, next.inv.Reason[:dot])
	}
	if slices.ContainsFunc(rows, isOfNewPartition) {
		_, _, err = r.currentFindings(ctx)
	}
	return err
}

func (r *Relay) inspect(ctx context.Context) (*install.Findings, error) {
	return r.watch.running.Do(ctx, func(ctx context.Context, _ int) (*install.Findings, error) {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		found, err := r.watch.inspector.Inspect(ctx)
		if err != nil {
			return nil, err
		}
		// Before any value is built by these findings, since another relay may take its rows.
		if found.Needs != nil {
			if _, err := install.NoteNeeds(ctx, r.db, found.Needs); err != nil {
				return nil, err
			}
		}
		last := r.watch.latest.Load()
		if last != nil { // a table that cannot be read just now has not changed its types
			for aggregate, forms := range last.Forms {
				found.Forms[aggregate] = cmp.Or(found.Forms[aggregate], forms)
			}
		}
		r.watch.latest.Store(found)
		// Where settle.yaml asks for nothing but the table, its pump says all that there is to say.
		hadGaps, isWatching := last != nil && len(last.Gaps) > 0, r.spec.WatchesTables()
		if isWatching && len(found.Gaps) > 0 && !hadGaps {
			r.log.Error().Err(found.Err()).Msg("outbox triggers do not match settle.yaml; changes may be missed")
		} else if isWatching && len(found.Gaps) == 0 && hadGaps {
			r.log.Info().Msg("outbox triggers match settle.yaml again")
		}
		return found, nil
	})
}
