package main

import (
	"cmp"
	"encoding/xml"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/bench/system"
)

func TestMain(m *testing.M) {
	system.RunIfChild()
	os.Exit(m.Run())
}

// small returns options for a run at a fiftieth of the size.
func small(t *testing.T, s *system.System) options {
	t.Helper()
	// internal/testenv would bring a browser and three SQL drivers into this module.
	redis, err := exec.LookPath(cmp.Or(os.Getenv("SETTLE_TEST_REDIS_SERVER"), "redis-server"))
	if err != nil && os.Getenv("SETTLE_TEST_REQUIRE") == "" {
		t.Skip(err)
	}
	require.NoError(t, err)
	if _, err := postgresBin(); err != nil && s.Migrate != nil {
		t.Skip(err)
	}
	if needsNode(s) {
		_, noNode := exec.LookPath("node")
		if _, noBullMQ := os.Stat(bullMQManifest); noNode != nil || noBullMQ != nil {
			t.Skip(`needs Node.js, and "npm ci --prefix bullmq"`)
		}
	}
	return options{works: works, systems: []*system.System{s}, runs: 1, size: 0.02, redisServer: redis}
}

// A task ID or a unique job drops an event that arrives during its rebuild.
// asynq's groups have no one answer: a follow-up may race the rebuild before it.
func TestStaleKeysAreCounted(t *testing.T) {
	for s, want := range map[*system.System]result{
		system.Settle:      {rebuilds: 4},
		system.BullMQ:      {rebuilds: 4},
		system.AsynqTuned:  {rebuilds: 2, stale: 2},
		system.RiverSnooze: {rebuilds: 2, stale: 2},
	} {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			got, err := runTrial(t.Context(), small(t, s), midRebuild, s, 1)
			require.NoError(t, err)
			require.Equal(t, 2, got.keys)
			require.Equal(t, want, result{rebuilds: got.rebuilds, stale: got.stale})
		})
	}
}

func TestEveryWorkRunsOnSettle(t *testing.T) {
	o := small(t, system.Settle)
	o.systems, o.size = append(o.systems, system.SettleXADD, system.XADD), 0.005
	all, err := runRounds(t.Context(), o, io.Discard)
	require.NoError(t, err)
	for _, w := range works {
		require.NotEmpty(t, all[w], w.name)
		for s, rs := range all[w] {
			require.Zero(t, rs.most(stale), "%s on %s", s.Name, w.name)
			require.GreaterOrEqual(t, rs[0].rebuilds, rs[0].keys, "%s on %s", s.Name, w.name)
		}
	}
	require.Equal(t, 5000, all[keys][system.Settle][0].keys)
	require.Positive(t, all[keys][system.Settle][0].bytesPerKey)
	require.Positive(t, all[handOver][system.Settle][0].longestWait)

	one, three := all[clusterOfOne][system.Settle][0], all[clusterOfThree][system.Settle][0]
	require.Equal(t, one.cpu, one.value)
	require.Less(t, three.value, three.cpu)
	require.GreaterOrEqual(t, three.value, three.cpu/3)
}

func TestPeersRebuildBothTenants(t *testing.T) {
	for _, s := range []*system.System{system.AsynqHashed, system.RiverPriority, system.BullMQPriority} {
		t.Run(s.Name, func(t *testing.T) {
			t.Parallel()
			got, err := runTrial(t.Context(), small(t, s), tenants, s, 1)
			require.NoError(t, err)
			require.Equal(t, result{keys: 42, rebuilds: 42}, result{keys: got.keys, rebuilds: got.rebuilds, stale: got.stale})
		})
	}
}

func TestCapacityRestsOnTheMeasuredGain(t *testing.T) {
	all := scores{distinct: {system.Settle: {{cpu: 70}}}, lock: {system.Settle: {{cpu: 35}}}}
	require.Contains(t, capacityTable(all), "| 70 | 10,000 |  |")

	all.add(clusterOfOne, system.Settle, result{value: 100, cpu: 100})
	all.add(clusterOfThree, system.Settle, result{value: 40, cpu: 110})
	require.Contains(t, capacityTable(all), "| 70 | 10,000 | 25,000 |")
	require.Contains(t, capacityTable(all), "| 35 | 20,000 |  |")
}

func TestVerdictFollowsTheBestDurablePeer(t *testing.T) {
	judge := ahead(distinct, system.Settle, 1.5)
	against := func(ours ...result) scores {
		return scores{distinct: {
			system.Settle: ours, system.River: {{value: 100}}, system.Asynq: {{value: 10}}, system.PubSub: {{value: 900}},
			system.Release: {{value: 800}},
		}}
	}
	measured, met := judge(against(result{value: 1}, result{value: 150}, result{value: 999}))
	require.Equal(t, "1.50 × River, scheduled", measured)
	require.True(t, met)

	_, met = judge(against(result{value: 149}))
	require.False(t, met)

	measured, met = judge(against(result{value: 500}, result{value: 500, stale: 1}, result{value: 500}))
	require.Equal(t, "5.00 × River, scheduled, with 1 stale", measured)
	require.False(t, met)

	measured, _ = judge(scores{distinct: {system.Settle: {{value: 500}}}})
	require.Empty(t, measured)
}

func TestWriteReplacesOnlyTheFigures(t *testing.T) {
	page, err := os.ReadFile(pagePath("."))
	require.NoError(t, err)
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(pagePath(dir), slices.Concat([]byte("before\n"), page, []byte("after\n")), 0o600))

	for _, rate := range []float64{987_000_000, 123_456_789} {
		all := scores{storm: {system.Settle: {{value: rate}}}}
		require.NoError(t, writeDocs(dir, report(all, options{size: 1}, ""), chart(all)))
	}
	page, err = os.ReadFile(pagePath(dir))
	require.NoError(t, err)
	require.Regexp(t, `(?s)^before\n.*\| Settle \| 123,000,000 \|.*## Method.*after\n$`, string(page))
	require.NotContains(t, string(page), "987,000,000")

	svg, err := os.ReadFile(filepath.Join(dir, "bench.svg"))
	require.NoError(t, err)
	require.NoError(t, xml.Unmarshal(svg, new(struct{})))
	require.Contains(t, string(svg), "123,000,000")
}
