package fault

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// The edges are the indirect ways in which a change reaches a value. Each has
// aggregates of its own, so that one's "all" cannot mend what another has lost.
const (
	chainHead, chainMiddle, chainTail = "chain-head", "chain-middle", "chain-tail" // joined by on_change
	lazySource, lazyDependent         = "lazy-source", "lazy-dependent"
	walkedSource, walkedDependent     = "walked-source", "walked-dependent" // reached by prefix and all

	// A deploy changes these; see settleVersion.
	patterned                     = "patterned"
	linkedSource, linkedDependent = "linked-source", "linked-dependent"
)

var edgeAggregates = []string{
	chainHead, chainMiddle, chainTail, lazySource, lazyDependent, walkedSource, walkedDependent,
	patterned, linkedSource, linkedDependent,
}

// An expired value is built anew by the next read, which would hide a lost change.
// So a value that is judged outlives both its source's and the check's patience.
const (
	briefTTL     = 500 * time.Millisecond
	sourceTTL    = time.Hour
	dependentTTL = 2 * time.Hour
)

// sourceLife is the ttl of lazySource and walkedSource.
type sourceLife time.Duration

const (
	sourcesExpire = sourceLife(briefTTL)
	sourcesStay   = sourceLife(sourceTTL)
)

type edges struct {
	sources sourceLife
	version settleVersion // that the fleet has, or is on its way to
	server  *testenv.DatabaseServer
	db      *testenv.Database
	writing sync.RWMutex // writers share it, and a fault takes it while the database is down
	install string       // the script of its triggers
	codeURL string
	seed    uint64
	fromLog bool
	hasAll  bool // also what the release lacks
}

// withEdges adds the edges to a fleet's settle.yaml and to its load.
func withEdges(seed uint64, sources sourceLife) variation {
	return func(f *fleet) {
		server := testenv.StartLogicalPostgres(f.t)
		f.edges = &edges{sources: sources, version: settleVersion(seed % 2), server: server, db: server.NewDatabase(f.t), seed: seed}
		table, err := f.cli("outbox", "sql", "--dialect", "postgres").Output()
		require.NoError(f.t, err)
		f.edges.db.MustExec(string(table))
		for worker := range workers {
			f.configure(worker)
		}
	}
}

// configure writes the settle.yaml that a worker will read at its next start.
func (f *fleet) configure(worker int) {
	e := f.edges
	yaml := settleYAML(f.sourceURL)
	add := func(name string, ttl time.Duration, fields ...string) {
		yaml += aggregateYAML(name, f.sourceURL, timeout, ttl, fields...)
	}
	add(chainHead, sourceTTL, onChange(chainMiddle))
	add(chainMiddle, dependentTTL, onChange(chainTail))
	add(chainTail, 2*dependentTTL)
	add(lazySource, time.Duration(e.sources), "lazy: true", onChange(lazyDependent))
	add(lazyDependent, dependentTTL)
	add(walkedSource, time.Duration(e.sources), onChange(walkedDependent))
	add(walkedDependent, dependentTTL)
	// The survivor is never restarted, so it cannot handle what a deploy changes.
	if worker != survivor {
		add(patterned, sourceTTL, e.version.pattern())
		add(linkedSource, sourceTTL, e.version.link()...)
		add(linkedDependent, dependentTTL)
	}
	if e.hasAll {
		yaml += f.newerYAML()
	}
	main := strconv.Quote(e.db.URL)
	if e.hasAll {
		main = fmt.Sprintf("{changes: %s, tables: all, url: %s}", map[bool]string{true: "log", false: "triggers"}[e.fromLog], main)
	}
	yaml += fmt.Sprintf("databases:\n  main: %s\noutbox:\n  - database: main\n", main)
	require.NoError(f.t, os.WriteFile(f.daemons[worker].Config, []byte(yaml), 0o600))
}

func onChange(dependent string) string {
	return fmt.Sprintf(`on_change: [{aggregate: %s, key: "{key}"}]`, dependent)
}

// expires reports whether an aggregate's values last only a moment.
func (e *edges) expires(aggregate string) bool {
	return e.sources == sourcesExpire && (aggregate == lazySource || aggregate == walkedSource)
}

func (f *fleet) everyAggregate() []string {
	if f.edges == nil {
		return aggregates
	}
	return slices.Concat(aggregates, f.edges.aggregates())
}

func (e *edges) aggregates() []string {
	if e.hasAll {
		return slices.Concat(edgeAggregates, newerAggregates)
	}
	return slices.Clone(edgeAggregates)
}

// purgeEdges deletes the values that would outlive the run, once they are judged.
func (f *fleet) purgeEdges() {
	if f.edges == nil {
		return
	}
	left := slices.DeleteFunc(f.edges.aggregates(), f.edges.expires)
	// After a fault, Redis may not yet have heard of an aggregate again.
	testenv.Until(f.t, "the edges are purged", func() bool {
		purges := map[string]*exec.Cmd{}
		for _, aggregate := range left {
			purges[aggregate] = f.cli("purge", aggregate)
			purges[aggregate].Stderr = new(strings.Builder)
			require.NoError(f.t, purges[aggregate].Start())
		}
		left = slices.DeleteFunc(left, func(aggregate string) bool { return purges[aggregate].Wait() == nil })
		if len(left) > 0 {
			f.t.Logf("settle purge %s: %s", left[0], purges[left[0]].Stderr)
			pause(f.t.Context(), lease/2)
		}
		return len(left) == 0
	})
}
