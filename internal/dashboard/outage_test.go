package dashboard_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

func handleBoard(w *worker.Worker) { w.Handle("board", succeed, worker.Debounce(0)) }

func TestPageSaysWhatIsWrongWithRedis(t *testing.T) {
	s, redisServer := newSite(t), testenv.StartRedis(t)
	s.open(redisServer.Client())
	s.run(handleBoard)
	command := func(args ...any) { require.NoError(t, s.rdb.Do(t.Context(), args...).Err()) }

	command("config", "set", "maxmemory", 1)
	s.shows("#attention", "Redis is full")
	command("config", "set", "maxmemory", 0)
	s.hides("#attention")
	command("config", "set", "min-replicas-to-write", 1)
	s.shows("#attention", "Redis is read-only")
	testenv.Until(t, "the worker seems lost", func() bool {
		lost, err := fleet.LostWorkers(t.Context(), store.New(s.rdb, ""))
		return err == nil && len(lost) > 0
	})
	s.redraws()
	require.Equal(t, []string{"read only"}, s.Texts(".health"))
	s.shows("#workers td", "last heard at")
	require.NotRegexp(t, "(?i)lost|silent|no (live )?worker", s.Texts("main")[0])

	s.Emulate(320, 300, "light")
	s.do("scrollTo(0, document.body.scrollHeight)")
	redisServer.Kill()
	s.shows("#outage", "See that Redis is running")
	s.shows("#outage", "out of date")
	require.True(t, s.holds("scrollY > 0 && document.elementFromPoint(160, 20).closest('#outage') !== null"), "the banner is off screen")
	s.RequireContrast()
	redisServer.Start()
	s.hides("#outage")
}

func TestOldFiguresNeverPassForCurrentOnes(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())

	s.setHidden(true)
	s.shows("main.old", "")
	polls := s.polls.Load()
	s.run(handleBoard)
	s.invalidate("board", "1")
	require.Equal(t, polls, s.polls.Load(), "a hidden tab polls")
	s.setHidden(false)
	s.shows("main:not(.old) .totals", "1 event and 1 rebuild")

	s.do("const real = AbortSignal.timeout; AbortSignal.timeout = ms => real.call(AbortSignal, ms / 10)")
	s.silent.Store(true)
	s.shows("#outage", "no answer")
	s.setHidden(true)
	s.Until("document.title === 'Settle'")
	s.shows("#outage", "no answer")
	s.silent.Store(false)
	s.setHidden(false)
	s.hides("#outage")
}

func TestPageWorksOnSentinel(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartSentinel(t).Client())
	s.run(handleBoard)
	s.invalidate("board", "1")
	s.shows(".totals", "1 event and 1 rebuild")
	s.inspect("1")
	s.shows("#inspection .state", "fresh")
}

func TestPageNamesTheAggregatesOfAFullMasterOnACluster(t *testing.T) {
	s, cluster := newSite(t), testenv.StartCluster(t, 0)
	s.open(cluster.Client())
	names := []string{"a", "b", "c"} // one on each master
	s.run(func(w *worker.Worker) {
		for _, name := range names {
			w.Handle(name, succeed, worker.Debounce(0))
		}
	})
	for _, name := range names {
		s.invalidate(name, "1")
		s.shows("[data-name="+name+"] .totals", "1 event and 1 rebuild")
	}
	require.NoError(t, cluster.Master("{b}").Client().ConfigSet(t.Context(), "maxmemory", "1").Err())
	s.shows("[data-name=b] .warnings", "Redis is full")
	require.Len(t, s.Texts(".warnings li"), 1)
}
