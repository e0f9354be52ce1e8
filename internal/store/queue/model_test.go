package queue_test

import (
	"flag"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// Flags override these. To explore: go test -run AnyOrder -rapid.seed=0 -rapid.checks=5000
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": "60", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

var modelKeys = []string{"", "a1", "a2"}

// A model is what a fleet and its users know, with none of the engine's scheduling.
type model struct {
	*fixture
	policy state.Policy
	keys   map[string]*modelKey
	sent   int64
	unread int
	held   [][]delivery.Entry // read, and not yet marked
	marked [][]delivery.Entry
	lost   []*run   // whose leases have ended, and whose ends may still arrive
	cursor state.ID // in the notifications
}

type modelKey struct {
	changes int        // to its source
	events  []state.ID // one for each change
	wanted  bool       // it must end up with a value
	owner   *run
	fence   int64 // the highest so far
	stored  *run
	version int64
	gaveUp  *run // its last rebuild, if that failed for good
}

type run struct {
	*queue.Rebuild
	saw int // changes
}

// Every second change leaves the result as it was.
func (r *run) data() string { return strconv.Itoa(r.saw / 2) }

func TestGuaranteesHoldForStepsInAnyOrder(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	clock := withClock(rdb)
	rapid.Check(t, func(rt *rapid.T) {
		clock.resends = nil
		m := &model{keys: map[string]*modelKey{}, policy: state.Policy{
			Debounce:     rapid.SampledFrom([]state.Millis{0, 0, 100}).Draw(rt, "debounce"),
			Cooldown:     rapid.SampledFrom([]state.Millis{0, 0, 100}).Draw(rt, "cooldown"),
			Leading:      rapid.Bool().Draw(rt, "leading"),
			Lazy:         rapid.Bool().Draw(rt, "lazy"),
			Concurrency:  rapid.SampledFrom([]int{0, 2}).Draw(rt, "concurrency"),
			MaxWait:      1000,
			MaxRequested: len(modelKeys),
		}}
		for _, key := range modelKeys {
			m.keys[key] = new(modelKey)
		}
		m.fixture = newFixture(t.Context(), rt, rdb, clock, store.Definition{Policy: m.policy})
		if rapid.Bool().Draw(rt, "fair") {
			m.tenant = func(key string) string { return key[len(key)/2:] }
		}
		resendEvery, sent := rapid.SampledFrom([]int{2, 3, 1000}).Draw(rt, "resend every"), 0
		clock.resends = func() bool { sent++; return sent%resendEvery == 0 }
		defer m.reader.Close()
		rt.Repeat(m.steps())
		m.drain()
	})
}

func pick[T any](t *rapid.T, label string, from []T) T {
	if len(from) == 0 {
		t.Skip("no " + label)
	}
	return from[rapid.IntRange(0, len(from)-1).Draw(t, label)]
}

func (m *model) live() (runs []*run) {
	for _, key := range modelKeys {
		if r := m.keys[key].owner; r != nil {
			runs = append(runs, r)
		}
	}
	return runs
}

func (m *model) steps() map[string]func(*rapid.T) {
	fail := func(t *rapid.T, r *run) {
		m.failRun(r, pick(t, "failure", []*state.Fault{down, nil, {Error: "bad", Permanent: true}}))
	}
	// Another worker's step comes between the round trips of this one.
	racing := func(step func(*rapid.T)) func(*rapid.T) {
		return func(t *rapid.T) {
			defer func() { m.clock.meanwhile = nil }()
			m.clock.meanwhile = append(make([]func(), rapid.IntRange(1, 3).Draw(t, "round trips")), pick(t, "other", []func(){
				func() { m.claimNew(m.peer, 2) }, m.commitLive, m.catchUp, func() { m.ask("a1", 0, false) },
			}))
			step(t)
		}
	}
	mark := func(t *rapid.T) { m.markHeld(rapid.IntRange(0, len(m.held)).Draw(t, "batch")) }
	walk := func(*rapid.T) { m.walk() }
	return map[string]func(*rapid.T){
		"emit": func(t *rapid.T) {
			m.change(event.Invalidation{Key: pick(t, "key", modelKeys), Now: rapid.Bool().Draw(t, "now")})
		},
		"emit to many": func(t *rapid.T) { m.change(pick(t, "target", []event.Invalidation{{Prefix: "a"}, {All: true}})) },
		"read": func(t *rapid.T) {
			if m.unread == 0 {
				t.Skip("no event")
			}
			m.readSome(rapid.IntRange(1, m.unread).Draw(t, "count"))
		},
		"mark":           mark,
		"mark in a race": racing(mark),
		"mark again":     func(t *rapid.T) { m.mark(pick(t, "batch", m.marked)) },
		"catch up":       func(*rapid.T) { m.catchUp() },
		"walk":           walk,
		"walk in a race": racing(walk),
		"claim": func(t *rapid.T) {
			m.claimNew(pick(t, "worker", []*queue.Queue{m.queue, m.peer}), rapid.IntRange(1, 3).Draw(t, "slots"))
		},
		"renew":        func(t *rapid.T) { m.renew(pick(t, "run", append(m.live(), m.lost...))) },
		"commit":       func(t *rapid.T) { m.commitRun(pick(t, "run", m.live())) },
		"commit stray": func(t *rapid.T) { m.commitRun(pick(t, "run", m.lost)) },
		"fail":         func(t *rapid.T) { fail(t, pick(t, "run", m.live())) },
		"fail stray":   func(t *rapid.T) { fail(t, pick(t, "run", m.lost)) },
		"request": func(t *rapid.T) {
			key := pick(t, "key", modelKeys)
			m.ask(key, rapid.IntRange(0, m.keys[key].changes).Draw(t, "after"), rapid.Bool().Draw(t, "fresh"))
		},
		"wait": func(t *rapid.T) {
			m.wait(pick(t, "time", []time.Duration{time.Millisecond, 101 * time.Millisecond, 2 * time.Second, 2 * lease}))
		},
		"sweep": func(t *rapid.T) {
			_, err := m.queue.Sweep(m.ctx)
			require.NoError(t, err)
		},
	}
}

func (m *model) change(inv event.Invalidation) {
	id, many := m.send(inv), inv.All || inv.Prefix != ""
	m.sent, m.unread = m.sent+1, m.unread+1
	for key, k := range m.keys {
		if many && strings.HasPrefix(key, inv.Prefix) || !many && key == inv.Key {
			k.changes, k.events, k.wanted = k.changes+1, append(k.events, id), k.wanted || !many && !m.policy.Lazy
		}
	}
}
