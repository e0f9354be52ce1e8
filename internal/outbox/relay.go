package outbox

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
)

// Connections is the most that a [Relay] uses: the lanes of both tables, and one each for
// lookups, the barrier and reports. With no lookups and no settled read it needs three.
const Connections = maxLanes + 4

// Unnamed is the aggregate whose rejected stream takes the rows that name no valid one.
const Unnamed = "settle_outbox"

const maxCounted = 100_000 // rows; a longer backlog is reported as this

// A Relay moves one database's outbox rows to Redis, each at least once.
// Any number may run on the same table.
type Relay struct {
	name    string
	db      *database.DB
	dialect dialect
	spec    Spec
	finder  *lookup.Finder
	client  *client.Client
	store   *store.Store
	courier *store.Courier
	log     zerolog.Logger

	outbox, lookups *pump
	lookupFaults    lookupFaults
	watch           watch
	answerer        proof.Answerer
}

// NewRelay returns a relay that shows as name in status and in the log.
func NewRelay(name string, db *database.DB, spec Spec, finder *lookup.Finder, c *client.Client, log zerolog.Logger) *Relay {
	s := store.New(c.Redis(), c.Namespace())
	r := &Relay{
		name: name, db: db, dialect: dialects[db.Dialect], spec: spec, finder: finder,
		client: c, store: s, courier: s.NewCourier(), log: log.With().Str("outbox", name).Logger(),
	}
	r.outbox = newPump(r, new(outboxRows), r.dialect.lanes, r.sendRows)
	r.lookups = newPump(r, lookupRows{}, 1, r.sendLookups)
	r.watch.inspector = NewInspector(db, spec, finder)
	r.answerer = proof.Answerer{Store: s, Lead: store.Lead{Kind: store.OutboxLead, Name: name, Targets: everyAggregate}, CatchUp: r.catchUp}
	return r
}

// Feeds reports whether the relay's triggers write keys of the aggregate.
func (r *Relay) Feeds(aggregate string) bool { return r.spec.feeds(aggregate) }

// Ready returns an error until settled reads know of the relay.
func (r *Relay) Ready() error { return r.answerer.Ready() }

// Run relays rows until ctx ends. While Redis or the database is down they wait,
// as do those of an aggregate whose stream Redis refuses.
func (r *Relay) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { r.courier.Run(ctx) })
	loops.Go(func() { r.answerer.Run(ctx, wake.NewHub(r.store.Redis())) })
	loops.Go(func() { r.keepWatch(ctx) })
	loops.Go(func() { r.outbox.run(ctx, func() bool { return true }) })
	// Apart, so that a slow lookup holds up no plain row.
	loops.Go(func() { r.lookups.run(ctx, r.hasLookups) })
	reporter := r.store.NewReporter()
	for ok := true; ok; ok = wake.Sleep(ctx, store.ReportEvery) {
		r.report(ctx, reporter)
	}
	loops.Wait()
	return nil
}

// hasLookups goes by the database, since its triggers may be those of another replica's settle.yaml.
func (r *Relay) hasLookups() bool {
	found := r.watch.latest.Load()
	return found != nil && found.hasLookups
}

func (r *Relay) pumps() []*pump {
	if r.hasLookups() {
		return []*pump{r.outbox, r.lookups}
	}
	return []*pump{r.outbox}
}

// report tells the fleet how far behind the outbox is.
func (r *Relay) report(ctx context.Context, reporter *store.Reporter) {
	feed, err := r.measure(ctx)
	err = cmp.Or(r.outbox.lastFailure(), r.lookups.lastFailure(), r.courier.Err(), err)
	if found := r.watch.latest.Load(); found != nil {
		for _, gap := range found.Gaps {
			feed.Gaps = append(feed.Gaps, gap.Text)
		}
		feed.GapOf = found.gapOf(r.spec.aggregates())
		err = cmp.Or(err, found.Err())
	}
	if err = cmp.Or(err, r.lookupFaults.last()); err != nil {
		feed.Error = err.Error()
	}
	if err := reporter.Report(ctx, feed); err != nil {
		r.log.Debug().Err(err).Int64("lag", feed.Lag).Dur("oldest_wait", feed.OldestWait).Msg("outbox lag not reported")
	}
}

func (r *Relay) measure(ctx context.Context) (feed store.Feed, err error) {
	ctx, cancel := context.WithTimeout(ctx, store.ReportEvery)
	defer cancel()
	feed = store.Feed{Kind: store.OutboxLead, Name: r.name}
	for _, p := range r.pumps() {
		wait, found, err := r.dialect.oldestWait(ctx, r.db.DB, p.source)
		var waiting int64
		if found {
			count := fmt.Sprintf("select count(*) from (select 1 from %s limit %d) as waiting", p.source.name(), maxCounted)
			err = r.db.QueryRowContext(ctx, count).Scan(&waiting)
		}
		if feed.Lag, feed.OldestWait = feed.Lag+waiting, max(feed.OldestWait, wait); err != nil {
			return feed, err
		}
	}
	return feed, nil
}
