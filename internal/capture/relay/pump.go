package relay

import (
	"context"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/base/wake"
)

const (
	// A table that has just had rows is likely to have more, so it is looked at more often.
	pollInterval, busyPollInterval, busyFor = 100 * time.Millisecond, 50 * time.Millisecond, 5 * time.Second
	// One replica's looks are enough for an idle table. The others only need to notice a backlog.
	standbyPollInterval = 2 * time.Second

	retryInterval = 500 * time.Millisecond
	stepTimeout   = 30 * time.Second
)

// A pump empties one table.
type pump struct {
	*Relay
	source      rowSource
	parallelism int
	send        sendRowsFunc
	hurry       wake.Signal // a barrier waits
	*outage
}

func newPump(r *Relay, source rowSource, parallelism int, send sendRowsFunc) *pump {
	return &pump{Relay: r, source: source, parallelism: parallelism, send: send, hurry: wake.NewSignal(), outage: r.newOutage(source.name())}
}

func (p *pump) run(ctx context.Context, exists func() bool) {
	var lastBusy time.Time
	for {
		var (
			hadRows bool
			err     error
		)
		if exists() {
			hadRows, err = p.drain(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		p.note(err)
		if err != nil {
			wake.Sleep(ctx, retryInterval)
		} else if hadRows {
			lastBusy = time.Now()
		}
		switch {
		case time.Since(lastBusy) < busyFor:
			p.hurry.Wait(ctx, busyPollInterval)
		case p.answerer.IsStandingBy():
			p.hurry.Wait(ctx, standbyPollInterval)
		default:
			p.hurry.Wait(ctx, pollInterval)
		}
	}
}

// drain moves rows until less than a batch is left.
func (p *pump) drain(ctx context.Context) (hadRows bool, err error) {
	// To look is cheaper than a transaction that finds nothing.
	looking, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, found, err := p.dialect.oldestWait(looking, p.db.DB, p.source); !found {
		return false, err
	}
	switch moved, err := p.move(ctx); {
	case err == nil && moved == 0:
		if p.sender.Err() != nil {
			return false, nil
		}
		return false, p.lastFailure() // other relays hold the rows, so nothing says that an outage is over
	case err != nil || moved < batchSize:
		return true, err
	}
	p.note(nil) // the backlog may take long

	// One batch is read while another is sent.
	group, ctx := errgroup.WithContext(ctx)
	for range p.parallelism {
		group.Go(func() error {
			for {
				if moved, err := p.move(ctx); err != nil || moved < batchSize {
					return err
				}
			}
		})
	}
	return true, group.Wait()
}

// move moves one batch.
func (p *pump) move(ctx context.Context) (moved int, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	// Before any row is locked, since this may have to inspect the database.
	if _, err := p.findings(ctx); err != nil {
		return 0, err
	}
	h, err := p.currentHold(ctx)
	if err != nil || h.isAnothers() {
		return 0, err
	}
	err = p.dialect.take(ctx, p.db.DB, p.source, h.condition(p.dialect)+" and "+p.dialect.notOf(p.sender.Barred()), func(rows []row) ([]row, error) {
		moved = len(rows)
		if err := p.noticePartitions(ctx, rows); err != nil {
			return nil, err
		}
		return p.sendSharing(ctx, p.send, rows)
	})
	return moved, err
}

// An outage is whether one source of changes is failing.
type outage struct {
	logger  zerolog.Logger
	mu      sync.Mutex
	failure error // of the last attempt
}

func (r *Relay) newOutage(source string) *outage {
	return &outage{logger: r.log.With().Str("table", source).Logger()}
}

// note logs the start and the end of an outage, and nothing in between.
func (o *outage) note(err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if err != nil && o.failure == nil {
		o.logger.Error().Err(err).Msg("outbox stalled; its rows wait")
	} else if err == nil && o.failure != nil {
		o.logger.Info().Msg("outbox flows again")
	}
	o.failure = err
}

func (o *outage) lastFailure() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.failure
}
