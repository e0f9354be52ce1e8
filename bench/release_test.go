package main

import (
	"debug/buildinfo"
	"io"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/bench/system"
)

func TestReleaseRunsFromItsOwnSource(t *testing.T) {
	if _, err := findCommit(t.Context(), releaseCommit); err != nil {
		t.Skip(err)
	}
	t.Parallel()
	o := small(t, system.Release)
	o.works, o.against = []*work{distinct, lock}, releaseCommit[:10]
	require.NoError(t, o.prepareRelease(t.Context(), t.TempDir(), io.Discard))

	build, err := buildinfo.ReadFile(o.releaseProgram)
	require.NoError(t, err)
	settle := build.Deps[slices.IndexFunc(build.Deps, func(m *debug.Module) bool { return m.Path == settleModule })]
	require.Equal(t, releaseCommit, filepath.Base(settle.Replace.Path))

	all, err := runRounds(t.Context(), o, io.Discard)
	require.NoError(t, err)
	require.Equal(t, 400, all[distinct][system.Release][0].rebuilds)
	require.Positive(t, all[lock][system.Release][0].value)
}

func TestReleaseIsLeftOutWithoutTheHistory(t *testing.T) {
	t.Setenv("GIT_DIR", t.TempDir())
	o := options{works: works, systems: []*system.System{system.Settle, system.Release}, against: releaseCommit}
	var said strings.Builder
	require.NoError(t, o.prepareRelease(t.Context(), t.TempDir(), &said))
	require.Equal(t, []*system.System{system.Settle}, o.systems)
	require.Contains(t, said.String(), "leaving out the release")

	o.systems, o.against = []*system.System{system.Release}, "v9"
	require.ErrorContains(t, o.prepareRelease(t.Context(), t.TempDir(), &said), `cannot find commit "v9"`)
}

func TestReleaseRunsWhereverSettleDoes(t *testing.T) {
	for _, w := range works {
		for ours, theirs := range twins {
			require.Equal(t, slices.Contains(w.systems, ours), slices.Contains(w.systems, theirs), "%s on %s", theirs.Name, w.name)
		}
	}
}

func TestRowIsWorseOnlyBeyondItsNoise(t *testing.T) {
	values := func(numbers ...float64) (rs runs) {
		for _, n := range numbers {
			rs = append(rs, result{value: n})
		}
		return rs
	}
	for name, c := range map[string]struct {
		work         *work
		ours, theirs runs
		worse        string
	}{
		"ranges overlap":      {distinct, values(70, 80, 101), values(100, 110, 120), ""},
		"ranges nearly touch": {distinct, values(70, 80, 96), values(100, 110, 120), ""},
		"a lower rate":        {distinct, values(70, 80, 94), values(100, 110, 120), "`settle` on `distinct`, Keys/s: 80 against 110"},
		"less late":           {late, values(1, 2, 3), values(4, 5, 6), ""},
		"later":               {late, values(4, 5, 6), values(1, 2, 3), "`settle` on `late`, P99 ms: 5 against 2"},
		"one run, near":       {keys, values(86), values(100), ""},
		"one run, far":        {keys, values(84), values(100), "`settle` on `keys`, Keys/s: 84 against 100"},
		"more of Redis's CPU": {lock, runs{{cpu: 40}}, runs{{cpu: 30}}, "`settle` on `lock`, Redis µs/lock: 40 against 30"},
		"more bytes":          {keys, runs{{bytesPerKey: 550}}, runs{{bytesPerKey: 500}}, "`settle` on `keys`, Redis bytes a key, at rest: 550 against 500"},
		"a stale key":         {distinct, runs{{stale: 1}}, runs{{}}, "`settle` on `distinct`, 1 stale"},
	} {
		t.Run(name, func(t *testing.T) {
			measured, met := noRowWorse(scores{c.work: {system.Settle: c.ours, system.Release: c.theirs}})
			require.Equal(t, c.worse == "", met, measured)
			if !met {
				require.Equal(t, c.worse, measured)
			}
		})
	}
}
