package follow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func requireNoOldRowsAsFresh(t *testing.T, primary, replica *testenv.Database, query, pause, resume string) {
	s := newSite(t, primary, sales, fmt.Sprintf(`
databases: {main: {url: '$DB', replica: '%s'}}
aggregates: {a: {debounce: 0s, timeout: 1s, sql: {database: main, result: value, query: %q}}}`, replica.URL, query))
	_, stderr, err := s.settle("check")
	require.NoError(t, err, stderr)
	s.start()
	require.Equal(t, "11", s.read("a", ""))

	replica.MustExec(pause)
	primary.MustExec("update sales set cents = cents + 1")
	receipt, err := s.client.Invalidate(t.Context(), "a", "")
	require.NoError(t, err)
	_, err = s.client.Get(s.patience(), "a", "", client.After(receipt))
	require.ErrorContains(t, err, "waiting for the replica")
	old, err := s.client.Get(t.Context(), "a", "")
	require.NoError(t, err)
	require.True(t, old.Stale)

	replica.MustExec(resume)
	s.awaitValue("a", "", "13")
}

func TestARebuildOnAStandbyWaitsForWhatThePrimaryHadCommitted(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	primary := server.NewDatabase(t)
	primary.MustExec("alter role settle set synchronous_commit = off")
	replica := server.StartStandby(t).Same(t, primary)
	requireNoOldRowsAsFresh(t, primary, replica, "select sum(cents) from sales where pg_is_in_recovery()",
		"select pg_wal_replay_pause(); do $$ begin while pg_get_wal_replay_pause_state() <> 'paused' loop perform pg_sleep(0.01); end loop; end $$", "select pg_wal_replay_resume()")

	requireRefusedAsURL(t, primary, replica.URL)

	// Of several hosts, the primary is taken.
	both := strings.Replace(replica.URL, "/test_", ","+server.Addr+"/test_", 1)
	_, stderr, err := newSite(t, primary, "select 1", "databases: {main: '"+both+"'}").settle("check")
	require.NoError(t, err, stderr)

	// So Aurora's reader answers.
	primary.MustExec(`alter function pg_last_wal_replay_lsn rename to withheld;
		create function pg_last_wal_replay_lsn() returns pg_lsn language plpgsql
		as $$ begin raise feature_not_supported; end $$; create table replayed ()`)
	testenv.Until(t, "the standby has that", func() bool { return replica.Int("select count(to_regclass('replayed'))") == 1 })
	_, stderr, err = newSite(t, primary, "select 1", "databases: {main: {url: '$DB', replica: '"+replica.URL+"'}}").settle("check")
	require.Error(t, err)
	require.Contains(t, stderr, "lacks the WAL functions")
}

func requireRefusedAsURL(t *testing.T, primary *testenv.Database, url string) {
	s := newSite(t, primary, "select 1;", "databases: {main: '"+url+"'}\naggregates: {a: {sql: {database: main, query: select 1}}}")
	_, stderr, err := s.settle("check")
	require.Error(t, err)
	require.Contains(t, stderr, "{url: PRIMARY, replica: THIS}")
	s.start()
	_, err = s.client.Get(s.patience(), "a", "")
	require.ErrorContains(t, err, "url is a replica")
}

func TestARebuildOnAMySQLReplicaWaitsForThePrimarysGTIDs(t *testing.T) {
	t.Parallel()
	server, follower := testenv.StartMySQLPair(t)
	primary := server.NewDatabase(t)
	replica := follower.Same(t, primary)
	requireNoOldRowsAsFresh(t, primary, replica, "select sum(cents) from sales where @@server_id = 2", "stop replica", "start replica")
	requireRefusedAsURL(t, primary, replica.URL)

	// One of two primaries that follow each other is no replica, unless it is read-only.
	takesWrites := replica.URL + "?takes_writes=true"
	_, stderr, err := newSite(t, primary, "select 1;", "databases: {main: '"+takesWrites+"'}").settle("check")
	require.NoError(t, err, stderr)
	replica.MustExec("set global read_only = 1")
	requireRefusedAsURL(t, primary, takesWrites)
}
