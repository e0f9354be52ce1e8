package ops_test

import (
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// requireWarnings wants one warning that holds each of want, in order, and no other.
func (f fleet) requireWarnings(configured []string, want ...string) {
	f.tb.Helper()
	warnings, err := f.Warnings(f.tb.Context(), configured)
	require.NoError(f.tb, err)
	require.Len(f.tb, warnings, len(want))
	for i := range want {
		require.Contains(f.tb, warnings[i], want[i])
	}
}

func TestWarningsNeedNoConfigCommand(t *testing.T) {
	server := testenv.StartRedis(t, "--rename-command", "CONFIG", "", "--maxmemory-policy", "volatile-lru")
	newFleet(t, server.Client()).requireWarnings(nil, "maxmemory-policy volatile-lru", "no AOF persistence")
}

func TestWarningsNameStreamsThatNoWorkerHandles(t *testing.T) {
	f := newFleet(t, testenv.StartRedis(t, "--appendonly", "yes").Client())
	f.board(succeed)
	f.emit("board", "1")
	f.emit("report", "1")
	f.requireWarnings([]string{"report"})

	f.emit("bord", "1", "2")
	f.emit("invoices", "1")
	require.NoError(t, f.rdb.XAdd(t.Context(), &redis.XAddArgs{Stream: "settle:{report }:events", Values: []string{"key", "1"}}).Err())
	f.requireWarnings([]string{"report"},
		`"bord", whose backlog is 2; did you mean "board"?`, "settle purge invoices", `did you mean "report"?`)
}

func TestRefusedChecksAreWarningsAndAnOutageIsAnError(t *testing.T) {
	server := testenv.StartRedis(t)
	f := newFleet(t, server.Client())
	require.NoError(t, f.rdb.Do(t.Context(), "ACL", "SETUSER", "default", "-info", "-scan").Err())
	f.requireWarnings(nil, "cannot check the eviction policy", "cannot look for streams")

	server.Kill()
	_, err := f.Warnings(t.Context(), nil)
	require.Error(t, err)
}

func TestWarningsCoverEveryMasterOfACluster(t *testing.T) {
	cluster := testenv.StartCluster(t, 0, "--appendonly", "yes")
	f := newFleet(t, cluster.Client())
	for _, master := range cluster.Masters() {
		setPolicy := func(policy string) {
			require.NoError(t, master.Client().ConfigSet(t.Context(), "maxmemory-policy", policy).Err())
		}
		setPolicy("allkeys-lru")
		f.requireWarnings(nil, master.Addr+" has maxmemory-policy allkeys-lru")
		setPolicy("noeviction")
	}

	masters := map[string]bool{}
	for _, name := range []string{"a", "b", "c"} {
		f.emit(name, "1")
		masters[cluster.Master("{"+name+"}").Addr] = true
	}
	require.Len(t, masters, 3)
	f.requireWarnings(nil, `"a"`, `"b"`, `"c"`)
}
