package outbox

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wake"
)

// Connections is how many a [Relay] uses: one for each lane, and one to measure the lag.
const Connections = maxLanes + 1

// Unnamed is the aggregate whose rejected stream takes the rows that name no valid one.
const Unnamed = "settle_outbox"

const (
	pollInterval   = 100 * time.Millisecond
	retryInterval  = 500 * time.Millisecond
	reportInterval = 2 * time.Second
	stepTimeout    = 30 * time.Second
	maxCounted     = 100_000 // rows; a longer backlog is reported as this
)

// A Relay moves one database's outbox rows to Redis, each at least once.
// Any number may run on the same table.
type Relay struct {
	name    string
	db      *database.DB
	dialect dialect
	client  *client.Client
	store   *store.Store
	log     zerolog.Logger

	triggers        []Trigger
	triggersPassed  time.Time // this and the next are the reporter's own
	triggersFailing bool

	mu      sync.Mutex
	failure error // of the last attempt
}

// NewRelay returns a relay that shows as name in status and in the log.
func NewRelay(name string, db *database.DB, triggers []Trigger, c *client.Client, log zerolog.Logger) *Relay {
	return &Relay{
		name: name, db: db, dialect: dialects[db.Dialect], triggers: triggers,
		client: c, store: store.New(c.Redis(), c.Namespace()),
		log: log.With().Str("outbox", name).Logger(),
	}
}

// Run relays rows until ctx ends. While Redis or the database is down they wait.
func (r *Relay) Run(ctx context.Context) error {
	var reporter sync.WaitGroup
	defer reporter.Wait()
	reporter.Go(func() {
		for ok := true; ok; ok = wake.Sleep(ctx, reportInterval) {
			r.report(ctx)
		}
	})

	for {
		err := r.drain(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if r.note(err); err != nil {
			wake.Sleep(ctx, retryInterval)
		}
		wake.Sleep(ctx, pollInterval)
	}
}

// drain moves rows until less than a batch is left.
func (r *Relay) drain(ctx context.Context) error {
	// To look is cheaper than a transaction that finds nothing.
	looking, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	if _, found, err := r.dialect.oldestWait(looking, r.db.DB); !found {
		return err
	}
	switch moved, err := r.move(ctx); {
	case err == nil && moved == 0:
		return r.lastFailure() // other relays hold the rows, so nothing says that an outage is over
	case err != nil || moved < batchSize:
		return err
	}
	r.note(nil) // the backlog may take long

	// One lane reads its batch while another sends.
	lanes, ctx := errgroup.WithContext(ctx)
	for range r.dialect.lanes {
		lanes.Go(func() error {
			for {
				if moved, err := r.move(ctx); err != nil || moved < batchSize {
					return err
				}
			}
		})
	}
	return lanes.Wait()
}

// move moves one batch.
func (r *Relay) move(ctx context.Context) (moved int, err error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	err = r.dialect.take(ctx, r.db.DB, func(rows []row) error {
		moved = len(rows)
		return r.send(ctx, rows)
	})
	return moved, err
}

func (r *Relay) send(ctx context.Context, rows []row) error {
	var bad []row
	invs := make([]event.Invalidation, 0, len(rows))
	for _, next := range rows {
		if next.fault != nil {
			bad = append(bad, next)
		} else {
			invs = append(invs, next.inv)
		}
	}
	// Emit makes one entry of identical rows, so a bulk update costs Redis little.
	_, err := r.client.Emit(ctx, invs...)
	if err == nil && len(bad) > 0 {
		err = r.reject(ctx, bad)
	}
	if err != nil {
		return fmt.Errorf("sending to Redis: %w", err)
	}
	return nil
}

func (r *Relay) reject(ctx context.Context, rows []row) error {
	for _, bad := range rows {
		aggregate := bad.inv.Aggregate
		if event.CheckAggregate(aggregate) != nil {
			aggregate = Unnamed
		}
		rejection := store.Rejection{Source: "outbox " + r.name, Cause: bad.fault.Error(), Event: bad.String()}
		if err := r.store.Reject(ctx, aggregate, rejection); err != nil {
			return err
		}
	}
	r.log.Warn().Int("rows", len(rows)).AnErr("first_cause", rows[0].fault).Msg("outbox rows rejected; see `settle rejected`")
	return nil
}

// note logs the start and the end of an outage, and nothing in between.
func (r *Relay) note(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err != nil && r.failure == nil {
		r.log.Error().Err(err).Msg("outbox stalled; its rows wait")
	} else if err == nil && r.failure != nil {
		r.log.Info().Msg("outbox flows again")
	}
	r.failure = err
}

func (r *Relay) lastFailure() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// report tells the fleet how far behind the outbox is.
func (r *Relay) report(ctx context.Context) {
	feed, err := r.measure(ctx)
	if err = cmp.Or(r.lastFailure(), err); err == nil {
		err = r.checkTriggers(ctx)
	}
	if err != nil {
		feed.Error = err.Error()
	}
	if err := r.store.ReportFeed(ctx, feed); err != nil {
		r.log.Debug().Err(err).Int64("lag", feed.Lag).Dur("oldest_wait", feed.OldestWait).Msg("outbox lag not reported")
	}
}

// checkTriggers notices a trigger that is gone, whose changes would be lost in silence.
// It checks once a minute, or at every call while there is a fault.
func (r *Relay) checkTriggers(ctx context.Context) error {
	if len(r.triggers) == 0 || time.Since(r.triggersPassed) < time.Minute {
		return nil
	}
	checking, cancel := context.WithTimeout(ctx, reportInterval)
	defer cancel()
	err := Check(checking, r.db, r.triggers)
	if err == nil {
		r.triggersPassed = time.Now()
	} else if !r.triggersFailing && ctx.Err() == nil {
		r.log.Error().Err(err).Msg("outbox triggers do not match settle.yaml; changes may be missed")
	}
	r.triggersFailing = err != nil
	return err
}

func (r *Relay) measure(ctx context.Context) (feed store.Feed, err error) {
	ctx, cancel := context.WithTimeout(ctx, reportInterval)
	defer cancel()
	feed = store.Feed{Kind: "outbox", Name: r.name}
	var found bool
	if feed.OldestWait, found, err = r.dialect.oldestWait(ctx, r.db.DB); !found {
		return feed, err
	}
	count := fmt.Sprintf("select count(*) from (select 1 from settle_outbox limit %d) as waiting", maxCounted)
	err = r.db.QueryRowContext(ctx, count).Scan(&feed.Lag)
	return feed, err
}
