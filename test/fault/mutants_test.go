package fault

import (
	"cmp"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// A mutant is settle with one safeguard broken.
type mutant struct {
	name           string
	file, old, new string
	fault          fault // the only one injected, so that the verdict comes soon
	breaks         history.Guarantee
	sources        sourceLife
	noNewerEdges   bool // since a settled read would fail first, and end the run
}

var mutants = []mutant{{
	name:  "no fence check",
	file:  "internal/store/queue/end.go",
	old:   "		return Outcome{Kind: Fenced}",
	new:   "		e.Run.Claim, g.ends = g.Claim, tx.now.Add(60_000)",
	fault: lateRequests, breaks: history.FencedCommit,
}, {
	name:  "no follow-up",
	file:  "internal/state/transitions.go",
	old:   "case k.Run.Exists() && !k.Run.Claimed.Before(news.High):",
	new:   "case k.Run.Exists():",
	fault: flushScripts, breaks: history.NoLostChange,
}, {
	name:  "no renewal",
	file:  "internal/store/queue/claim.go",
	old:   "!r.call.isOver && record.Run.Claim == r.call.Claim",
	new:   "r.call.isOver && record.Run.Claim == r.call.Claim",
	fault: flushScripts, breaks: history.OneOwner,
}, {
	name: "cursor before mark",
	file: "internal/store/queue/mark.go",
	old:  "walks, err := tx.resolveTags(ctx, b)",
	// It spoils the count of marked events too, or a void would make up for the loss.
	new: "q.store.Redis().HSet(ctx, q.keys.State(), cursorField, last.String(), passedField, 1<<40); " +
		"tx.cursor, tx.known[cursorField] = last, last.String(); walks, err := tx.resolveTags(ctx, b)",
	fault: killInIngest, breaks: history.NoLostChange, noNewerEdges: true,
}, {
	name:  "no catching up with a frozen reader",
	file:  "internal/store/queue/catchup.go",
	old:   "if len(entries) == 0 {",
	new:   "if len(entries) >= 0 {",
	fault: freezeReader, breaks: history.NoLostChange, noNewerEdges: true,
}, {
	name:  "no guards",
	file:  "internal/store/queue/apply.lua",
	old:   "if (stored[i] or '') ~= ARGV[expected + i] then",
	new:   "if (stored[i] or '') ~= ARGV[expected + i] and byte(ARGV[6 + done + i]) == 255 then",
	fault: flushScripts, breaks: history.NoLostChange, noNewerEdges: true,
}, {
	name:  "no memory of tags",
	file:  "internal/store/queue/commit.go",
	old:   "run.Claimed.Before(heard) {",
	new:   "false && run.Claimed.Before(heard) {",
	fault: flushScripts, breaks: history.NoLostChange,
}, {
	name:  "no making good of a deploy",
	file:  "internal/store/queue/definitions.go",
	old:   "if !isLive(wiringOf, def.Wiring.ID) {",
	new:   "if false {",
	fault: rollingDeploy, breaks: history.RollingDeploy, noNewerEdges: true,
}, {
	name:  "nothing passed on unbuilt",
	file:  "internal/store/queue/records.go",
	old:   "const mostHops = 32",
	new:   "const mostHops = 0",
	fault: flushScripts, breaks: history.NoLostChange, noNewerEdges: true, sources: sourcesExpire,
}, {
	name:  "no wait for sources",
	file:  "internal/proof/wait.go",
	old:   "if drain || w.isSource(aggregate, path) {",
	new:   "if drain {",
	fault: flushScripts, breaks: history.SettledRead,
}, {
	name:  "no lookups",
	file:  "internal/capture/relay/lookups.go",
	old:   "return r.deliver(ctx, rows, invs, forms)",
	new:   "return r.deliver(ctx, rows, invs[:0], forms)",
	fault: flushScripts, breaks: history.FollowedQuery,
}, {
	name:  "a vouch in spite of a gap",
	file:  "internal/proof/vouch.go",
	old:   `pass.Barrier != 0 && gap == "" &&`,
	new:   `pass.Barrier != 0 &&`,
	fault: dropTrigger, breaks: history.ProvedFresh,
}, {
	name:  "no void",
	file:  "internal/store/queue/void.go",
	old:   "func (tx *transaction) void(cause string) {",
	new:   "func (tx *transaction) void(string) {}\nfunc (tx *transaction) unused(cause string) {",
	fault: goBack, breaks: history.ProvedFresh,
}, {
	name:  "no doubt from a stale source",
	file:  "internal/proof/upstream.go",
	old:   "range slices.Concat(stale, suspect) {",
	new:   "range suspect {",
	fault: pauseSource, breaks: history.ProvedFresh,
}}

func (m mutant) mutation() testenv.Mutation {
	return testenv.Mutation{File: m.file, Old: m.old, New: m.new}
}

func TestEveryMutantStillApplies(t *testing.T) {
	for _, m := range mutants {
		m.mutation().Apply(t)
	}
}

func TestTheCheckerCatchesEveryMutant(t *testing.T) {
	if os.Getenv("SETTLE_FAULT_MUTANTS") == "" {
		t.Skip("`make mutants` runs it")
	}
	seed := seed(t)
	for _, m := range mutants {
		t.Run(m.name, func(t *testing.T) {
			t.Setenv("SETTLE_TEST_BINARY", m.mutation().Build(t))
			variations := []variation{withEdges(seed, cmp.Or(m.sources, sourcesStay))}
			if !m.noNewerEdges {
				variations = append(variations, withNewerEdges)
			}
			r := newRun(t, standalone(t), seed, []fault{m.fault}, variations...)
			r.play(2 * time.Minute)
			found := r.verdict.Violations
			i := slices.IndexFunc(found, func(v history.Violation) bool { return v.Guarantee == m.breaks })
			require.GreaterOrEqual(t, i, 0, "the checker did not find %v broken; it found %v", m.breaks, found)
			t.Logf("caught in round %d: %v", r.round, found[i])
		})
	}
}
