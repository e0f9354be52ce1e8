package dashboard_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func TestOneSQLErrorAmongManyAggregatesIsSeenAtOnce(t *testing.T) {
	s := newSite(t)
	s.rdb = testenv.StartRedis(t).Client()
	query, err := handlers.SQL(testenv.SQLite(t).DB.DB, handlers.Query{Text: "select total from invoices"})
	require.NoError(t, err)
	s.run(func(w *worker.Worker) {
		for i := range 199 {
			w.Handle(fmt.Sprintf("board%03d", i), succeed)
		}
		w.Handle("revenue", query, worker.Debounce(0))
	})
	s.invalidate("revenue", "1")
	s.open(s.rdb) // only now, since polling so many slows their start
	s.shows("#attention li", "Failing: revenue")
	s.shows("#summary", "200 aggregates, 1 in trouble")
	s.shows(".aggregate:first-child .failing samp", "no such table: invoices")

	s.fill("part", "D198")
	require.Equal(t, []string{"board198"}, s.Texts("h3"))
	s.fill("part", "")
	s.Click("[name=trouble]")
	require.Equal(t, []string{"revenue"}, s.Texts("h3"))

	s.fill("part", "board")
	s.Click("#attention a[href]")
	require.True(t, s.holds("document.activeElement.dataset.name === 'revenue' && document.querySelector('#workers').offsetTop < 1000"))
}

func TestEachOfManyFailingAggregatesShowsItsKeyAndNoOldOne(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	const failing = 30
	s.run(func(w *worker.Worker) {
		for i := range failing {
			w.Handle(fmt.Sprint("board", i), fail(handlers.Permanent(errors.New("no such \u202enmuloc"))), worker.Debounce(0))
		}
	})
	for i := range failing {
		s.invalidate(fmt.Sprint("board", i), "old")
	}
	s.Until(fmt.Sprint("document.querySelectorAll('.failing .key').length === ", failing))
	s.shows("samp", `no such \u{202e}nmuloc`)

	s.fill("part", "board29")
	_, err := queue.Of(store.New(s.rdb, ""), "board0").Purge(t.Context(), "old")
	require.NoError(t, err)
	s.redraws()
	s.setHidden(true) // so that no poll mends it
	s.fill("part", "board0")
	require.Empty(t, s.Texts(".failing .key"))
}

func TestACardThatCannotBeReadShowsNoFigures(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	s.run(handleBoard)()
	require.NoError(t, s.rdb.Set(t.Context(), "settle:{board}:state", "another program's", 0).Err())
	s.shows(".warnings", "refuses to read this aggregate")
	s.shows(".last-error", "WRONGTYPE")
	require.NotRegexp(t, `\b0\b`, testenv.Eval[string](s.Browser, "document.querySelector('.aggregate').innerText"))
	s.inspect("1")
	s.shows("#inspection .detail", "refuses to read this aggregate")
}

func TestFailingKeysKeepTheirPlaces(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	s.run(func(w *worker.Worker) {
		w.Handle("board", fail(handlers.Permanent(errors.New("no such column"))), worker.Debounce(0))
	})
	s.invalidate("board", "a", "b", "c", "d", "e")
	s.shows(".failing li:nth-child(5)", "parked")
	before := s.Texts(".failing .key")

	// The last fails again, and then more keys than one page of the list holds.
	s.invalidate("board", before[4])
	s.shows(".failing li:nth-child(5)", "2 failures")
	for i := range 30 {
		s.invalidate("board", fmt.Sprint(i))
	}
	s.shows(".notes", "all 35 failing keys")
	s.redraws()
	require.Equal(t, before, s.Texts(".failing .key"))
	s.Click(".failing li:nth-child(2) .key")
	s.shows("#inspection tr", "Key"+before[1])

	_, err := queue.Of(store.New(s.rdb, ""), "board").Purge(t.Context(), before[0])
	require.NoError(t, err)
	testenv.Until(t, "a key that fails no more makes room", func() bool { return !slices.Contains(s.Texts(".failing .key"), before[0]) })
}

func TestAnUnprovedAggregateAndItsKeysSaySinceWhenAndWhy(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	s.run(func(w *worker.Worker) {
		w.Handle("board", succeed, worker.MaxLag(100*time.Millisecond), worker.SideEffects())
	})
	_, err := client.New(s.rdb).Get(t.Context(), "board", "7")
	require.NoError(t, err)
	dead := fleet.Dependency{Kind: fleet.RouteDependency, Name: "solves", Targets: []string{"board"}}
	require.NoError(t, fleet.NoteDependency(t.Context(), store.New(s.rdb, ""), dead))

	s.shows("#attention", "Unproved: board")
	s.shows("[data-name=board] .warnings", "Unproved for ")
	s.shows("[data-name=board] .warnings", "settle retire route solves")
	s.inspect("7")
	s.shows("#inspection .state", "unproved")
	s.shows("#inspection tr", "Unproved since")
}

func TestEachKindOfTroubleIsOnThePage(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	ctx, redisStore := t.Context(), store.New(s.rdb, "")
	_, err := fleet.Heartbeat(ctx, redisStore, &fleet.Worker{ID: "crashed"}, nil, true)
	require.NoError(t, err)
	s.run(func(w *worker.Worker) {
		w.Handle("board", succeed, worker.Revision("1"))
		w.Handle("down", fail(errors.New("connection refused")), worker.Debounce(0))
		w.Handle("profile", fail(errors.New("no such user")))
		w.Handle("report", succeed, worker.Debounce(0), worker.FairBy("{key}"))
	})
	s.run(func(w *worker.Worker) { w.Handle("board", succeed, worker.Revision("2")) })
	s.shows("[data-name=board] .warnings", "Replicas disagree")

	_, err = client.New(s.rdb).Get(ctx, "profile", "7")
	require.ErrorIs(t, err, client.ErrRebuildFailed)
	s.shows("[data-name=profile] .unretried samp", "no such user")

	for i := range 30 {
		s.invalidate("down", fmt.Sprint(i))
	}
	s.shows("#attention", "Breaker open: down")

	require.NoError(t, queue.Of(redisStore, "report").Pause(ctx, true))
	s.invalidate("report", "acme", "initech")
	s.shows("[data-name=report] .notes", "events 2; 2 tenants taking turns")

	require.NoError(t, queue.Of(redisStore, "report").CountAudits(ctx, queue.AuditTotals{
		Counts: map[string]int64{"right": 9, "wrong": 1}, LastWrong: queue.WrongKey{Key: "acme", Differs: "total", At: time.Now()},
	}))
	s.shows("[data-name=report] .notes", "9 right, 1 wrong")
	s.shows("[data-name=report] .warnings", `found key "acme" wrong`)

	require.NoError(t, queue.Of(redisStore, "report").CountWaste(ctx, queue.Waste{Rebuilds: 8, Unchanged: map[string]int64{"hits": 5, "sites": 1}}))
	s.shows("[data-name=report] .notes", "75% of the last 8 rebuilds changed nothing, mostly after: hits.")

	slot := &fleet.Slot{Name: "settle", Lag: 1_500_000, Held: 32_000_000}
	require.NoError(t, fleet.NewReporter(redisStore).Report(ctx, fleet.Feed{Kind: fleet.OutboxDependency, Name: "main", Gaps: []string{"a trigger is disabled"}, Slot: slot}))
	s.shows("#feeds", "1.5 MB of log (32.0 MB held)")
	require.NoError(t, fleet.NoteDependency(ctx, redisStore, fleet.Dependency{Kind: fleet.RouteDependency, Name: "solves"}))
	s.shows("#attention", "Outbox main can miss changes: a trigger is disabled")
	s.shows("#attention", "Route solves: no process runs it")
	require.Contains(t, s.Texts("#feeds tr[data-tone=bad] td"), "unknown")

	s.shows("#attention", "s ago without shutting down")
	s.shows("#workers tr[data-tone=bad]", "lost at")
	s.RequireContrast()
	s.Click("[href='#dismiss']")
	s.redraws()
	require.NotContains(t, s.Texts("#attention")[0], "fell silent")
	s.fits()
	require.Empty(t, s.Errors())
}
