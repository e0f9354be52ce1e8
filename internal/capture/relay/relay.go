// Package relay turns the rows that an app or its triggers commit to the tables settle_outbox and settle_lookups into invalidations.
package relay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rs/zerolog"
	"golang.org/x/sync/semaphore"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

// Connections is the most that a [Relay] uses: the parallel batches of both tables, and one each for
// lookups, the barrier, the hold and reports. An idle one needs about three.
const Connections = mostParallelism + 5

// Unnamed is the aggregate whose rejected stream takes the rows that name no valid one.
const Unnamed = "settle_outbox"

const maxCounted = 100_000 // rows; a longer backlog is reported as this

// A Relay moves one database's outbox rows to Redis, each at least once.
// Any number may run on the same table.
type Relay struct {
	name    string
	db      *database.DB
	dialect dialect
	spec    install.Spec
	finder  *lookup.Finder
	send    delivery.EmitFunc
	store   *store.Store
	sender  *delivery.Sender
	log     zerolog.Logger

	outbox, lookups *pump
	logState        *outage
	logRules        atomic.Pointer[install.LogRules]
	books           books
	lookupFaults    lookupFaults
	floods          floods
	watch           watch
	holder          holder
	alsoFed         alsoFed
	answerer        proof.Answerer
}

// A Destination is where a Relay sends invalidations.
type Destination struct {
	Store *store.Store
	Emit  delivery.EmitFunc
}

// New returns a relay that shows as name in status and in the log.
func New(name string, db *database.DB, spec install.Spec, finder *lookup.Finder, to Destination, log zerolog.Logger) *Relay {
	s := to.Store
	r := &Relay{
		name: name, db: db, dialect: dialects[db.Dialect], spec: spec, finder: finder,
		send: to.Emit, store: s, sender: delivery.NewSender(s), log: log.With().Str("outbox", name).Logger(),
	}
	r.outbox = newPump(r, outboxRows{}, r.dialect.parallelism, r.sendRows)
	r.lookups = newPump(r, lookupRows{}, 1, r.sendLookups)
	r.logState = r.newOutage("the log")
	r.books.learning, r.books.kept = semaphore.NewWeighted(1), map[string]*keeping{}
	r.floods.bulks = map[string]*bulk{}
	r.watch.inspector = install.NewInspector(db, spec, finder)
	dependency := fleet.Dependency{Kind: fleet.OutboxDependency, Name: name, Targets: install.EveryAggregate, Fed: spec.Fed()}
	dependency.Wiring = store.Digest([]any{db.Address, dependency.Fed, spec.Digest()})
	dependency.Beside = slices.DeleteFunc(slices.Sorted(maps.Keys(spec.Patterns)), func(name string) bool { return !dependency.Feeds(name) })
	r.answerer = proof.Answerer{Store: s, Dependency: dependency, CatchUp: r.catchUp}
	if spec.IsImplied {
		r.answerer.AlsoFed = r.readAlsoFed
	}
	return r
}

// Feeds reports whether the relay's triggers write keys of the aggregate.
func (r *Relay) Feeds(aggregate string) bool { return r.spec.Feeds(aggregate) }

// Ready returns an error until reads know of the relay.
func (r *Relay) Ready() error { return r.answerer.Ready() }

func (r *Relay) hasNeeds() bool { return r.db.Dialect == database.Postgres && r.spec.WatchesTables() }

// Run relays rows until ctx ends. While Redis or the database is down they wait,
// as do those of an aggregate whose stream Redis refuses.
func (r *Relay) Run(ctx context.Context) error {
	var loops sync.WaitGroup
	loops.Go(func() { r.sender.Run(ctx) })
	loops.Go(func() { r.answerer.Run(ctx, wake.NewHub(r.store.Redis())) })
	loops.Go(func() { r.keepWatch(ctx) })
	loops.Go(func() { r.keepHold(ctx) })
	loops.Go(func() { r.outbox.run(ctx, func() bool { return true }) })
	// Apart, so that a slow lookup holds up no plain row.
	loops.Go(func() { r.lookups.run(ctx, r.hasLookups) })
	if r.hasNeeds() {
		loops.Go(func() { r.keepNeeds(ctx) })
	}
	if r.spec.ReadsLog() {
		loops.Go(func() { r.keepReadingLog(ctx) })
	}
	reporter := fleet.NewReporter(r.store)
	for range wake.Every(ctx, fleet.ReportEvery) {
		r.report(ctx, reporter)
	}
	loops.Wait()
	return nil
}

// hasLookups goes by the database, since its triggers may be those of another replica's settle.yaml.
func (r *Relay) hasLookups() bool {
	found := r.watch.latest.Load()
	return found != nil && found.HasLookups
}

func (r *Relay) pumps() []*pump {
	if r.hasLookups() {
		return []*pump{r.outbox, r.lookups}
	}
	return []*pump{r.outbox}
}

// report tells the fleet how far behind the outbox is.
func (r *Relay) report(ctx context.Context, reporter fleet.Reporter) {
	feed, err := r.measure(ctx)
	feed.Unmeasured = err != nil
	err = cmp.Or(r.outbox.lastFailure(), r.lookups.lastFailure(), r.logState.lastFailure(), r.sender.Err(), err)
	if h := r.holder.latest.Load(); h != nil && h.isAnothers() {
		err = cmp.Or(err, errors.New(heldByAnother))
	}
	err = cmp.Or(err, r.answerer.Err(), r.lookupFaults.last())
	if found := r.watch.latest.Load(); found != nil {
		for _, gap := range found.Gaps {
			feed.Gaps = append(feed.Gaps, gap.Text)
		}
		if slices.Contains(found.Warnings, install.LacksFleetTable) {
			feed.Warnings = []string{install.LacksFleetTable}
		}
		err = cmp.Or(err, found.Err()) // last, since the gaps are listed anyway
	}
	if err != nil {
		feed.Error = err.Error()
	}
	if err := reporter.Report(ctx, feed); err != nil {
		r.log.Debug().Err(err).Int64("lag", feed.Lag).Dur("oldest_wait", feed.OldestWait).Msg("outbox lag not reported")
	}
}

func (r *Relay) measure(ctx context.Context) (feed fleet.Feed, err error) {
	ctx, cancel := context.WithTimeout(ctx, fleet.ReportEvery)
	defer cancel()
	feed = fleet.Feed{Kind: fleet.OutboxDependency, Name: r.name}
	for _, p := range r.pumps() {
		wait, found, err := r.dialect.oldestWait(ctx, r.db.DB, p.source)
		var waiting int64
		if found {
			count := fmt.Sprintf("select count(*) from (select 1 from %s limit %d) as waiting", p.source.name(), maxCounted)
			err = r.db.QueryRowContext(ctx, count).Scan(&waiting)
		}
		feed.Lag, feed.OldestWait = feed.Lag+waiting, max(feed.OldestWait, wait)
		if err != nil {
			return feed, err
		}
	}
	if r.spec.ReadsLog() {
		err = r.measureLog(ctx, &feed)
	}
	return feed, err
}
