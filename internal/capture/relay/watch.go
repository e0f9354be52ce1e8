package relay

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/store/fleet"
)

// inspectEvery is how soon a gap shows, and how soon a change that fired no trigger is made good.
const inspectEvery = 10 * time.Second

// A watch is a relay's repeated inspection of its database.
type watch struct {
	inspector *install.Inspector
	running   flight.Next[*install.Findings]
	first     flight.Group[struct{}, *install.Findings]
	latest    atomic.Pointer[install.Findings] // nil until one has succeeded
	healed    atomic.Pointer[string]           // a install.SchemaStamp whose changes have been made good
}

// keepWatch looks more often while there is a gap, since someone is likely to be mending it.
func (r *Relay) keepWatch(ctx context.Context) {
	found, err := r.findings(ctx)
	for {
		if err == nil {
			err = cmp.Or(r.healShapes(ctx, found), r.shareSpellings(ctx, found, r.spec.ListedAggregates()))
		}
		pause := inspectEvery
		if err != nil || len(found.Gaps) > 0 {
			pause = fleet.ReportEvery
		}
		if err != nil {
			r.log.Debug().Err(err).Msg("outbox not inspected") // its pump reports an outage
		}
		if !wake.Sleep(ctx, pause) {
			return
		}
		found, err = r.inspect(ctx)
	}
}

// findings returns the latest, or waits for the first.
func (r *Relay) findings(ctx context.Context) (*install.Findings, error) {
	if found := r.watch.latest.Load(); found != nil {
		return found, nil
	}
	return r.watch.first.Do(ctx, struct{}{}, r.inspect)
}

// currentFindings makes good all changes so far that fired no trigger. Since every
// settled read waits for it, it inspects only if the schema may have changed.
func (r *Relay) currentFindings(ctx context.Context) (*install.Findings, error) {
	found, err := r.findings(ctx)
	if err != nil || !r.spec.WatchesTables() && len(found.Gaps) == 0 {
		return found, err
	}
	stamp, err := install.SchemaStamp(ctx, r.db)
	if err != nil {
		return nil, err
	}
	healed := r.watch.healed.Load()
	isSameSchema := stamp != install.NoStamp && healed != nil && *healed == stamp
	if isSameSchema && len(found.Gaps) == 0 { // a gap may just have been mended
		return found, nil
	}
	if found, err = r.inspect(ctx); err != nil {
		return nil, err
	}
	if err := r.healShapes(ctx, found); err != nil {
		return nil, err
	}
	r.watch.healed.Store(&stamp)
	return found, nil
}

func (r *Relay) inspect(ctx context.Context) (*install.Findings, error) {
	return r.watch.running.Do(ctx, func(ctx context.Context, _ int) (*install.Findings, error) {
		ctx, cancel := context.WithTimeout(ctx, stepTimeout)
		defer cancel()
		found, err := r.watch.inspector.Inspect(ctx)
		if err != nil {
			return nil, err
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

// healShapes invalidates all keys of the aggregates whose tables may have changed with no trigger fired.
func (r *Relay) healShapes(ctx context.Context, found *install.Findings) error {
	if len(found.Shapes) == 0 {
		return nil
	}
	recorded, err := fleet.Shapes(ctx, r.store, r.name)
	if err != nil {
		return err
	}
	var (
		toNote []install.ShapeID
		invs   []event.Invalidation
	)
	for id, shape := range found.Shapes {
		last, isKnown := recorded[id.String()]
		if isKnown && last == shape {
			continue
		}
		toNote = append(toNote, id)
		if isKnown {
			invs = append(invs, event.Invalidation{Aggregate: id.Aggregate, All: true, Reason: "schema changed"})
		}
	}
	refused, err := r.emit(ctx, invs)
	for _, id := range toNote {
		if err == nil && refused[id.Aggregate] == nil {
			err = fleet.NoteShape(ctx, r.store, r.name, id.String(), found.Shapes[id])
		}
	}
	return err
}
