package follow_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

const fromLog = "databases: {main: {url: '$DB', changes: log}}\n"

// newLogSite has a server of its own, since making a slot waits for the writers of every database.
func newLogSite(t *testing.T, schema, yaml string) *site {
	t.Helper()
	return newSite(t, testenv.StartLogicalPostgres(t).NewDatabase(t), schema, fromLog+yaml)
}

// rebuildsFor counts those that some statements cause.
func (s *site) rebuildsFor(statements string) int64 {
	s.Helper()
	s.wait()
	before := s.rebuilds()
	s.db.MustExec(statements)
	s.wait()
	return s.rebuilds() - before
}

func TestTheLogReachesJustTheKeysThatATriggerWould(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, tracker+`create type mood as enum ('calm'); create table notes (flag bool, code char(4), mood mood, body text, seen int);
		alter table notes alter body set storage external; insert into notes values (true, 'ab', 'calm', repeat('x', 9000), 0)`, `
aggregates:
  a: {debounce: 0s, sql: {database: main, follow: true, result: value, args: ['{key}'],
    query: "select count(*) from comments c join issues i on i.id = c.issue where project = $1"}}
  notes: {debounce: 0s, sql: {database: main, result: value, args: ['{key}'], query: "select max(length(body)) from notes where $1 <> ''"}}
outbox: [{database: main, triggers: [{table: notes, columns: [body], invalidate: [{aggregate: notes, key: "{flag}/{code}/{mood}"}]}]}]`).install()
	daemon := s.start()
	require.Zero(t, s.db.Int("select count(*) from pg_trigger"))
	for _, project := range []string{"1", "2", "3"} {
		s.settled("a", project)
	}
	require.Equal(t, "9000", s.settled("notes", "true/ab/calm"))

	require.EqualValues(t, 1, s.rebuildsFor("insert into comments values (5), (5)"))
	require.EqualValues(t, 2, s.rebuildsFor("update issues set project = 2 where id = 5"))
	require.Equal(t, []string{"0", "2"}, []string{s.read("a", "1"), s.read("a", "2")})
	require.Zero(t, s.rebuildsFor("update notes set seen = 1; begin; delete from comments; rollback"))
	require.EqualValues(t, 1, s.rebuildsFor("update notes set body = 'short'"))
	require.Equal(t, "5", s.read("notes", "true/ab/calm"))
	s.rebuildsFor("set local session_replication_role = replica; truncate comments")
	require.Equal(t, "0", s.read("a", "2"))

	testenv.Until(t, "the slot is reported", func() bool { return strings.Contains(s.mustSettle("status"), "LOG HELD") })
	_, metrics := fetch(t, daemon.URL+"/metrics")
	require.Contains(t, metrics, `settle_outbox_slot_held_bytes{outbox="main"}`)
}

func TestAnotherRelayResumesTheLogAndRebuildsNothingElse(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, totals(sum)).install()
	first := s.start()
	s.settled("a", "1")
	s.settled("a", "2")
	s.start()
	s.wait()
	before := s.rebuilds()
	first.Kill()
	s.db.MustExec("update sales set cents = 50 where shop = 1")
	require.Equal(t, "50", s.settled("a", "1"))
	s.wait()
	require.Equal(t, before+1, s.rebuilds())
}

func TestASlotThatFallsTooFarBehindLetsGoOfTheLogAndVoids(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, totals(sum)).install()
	daemon := s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	daemon.Stop()
	s.db.MustExec("update sales set cents = 50")
	s.db.MustExec("alter system set max_slot_wal_keep_size = '1MB'")
	testenv.Until(t, "the slot is lost", func() bool {
		s.db.MustExec("select pg_reload_conf(), pg_logical_emit_message(true, 'test', ''), pg_switch_wal()")
		s.db.MustExec("checkpoint")
		return s.db.Int("select count(*) from pg_replication_slots where wal_status = 'lost'") == 1
	})
	s.start()
	require.Equal(t, "50", s.settled("a", "1"))
	require.Equal(t, 1, s.db.Int("select count(*) from pg_replication_slots"))
}

func TestASlotIsGivenUpWhenItsLimitIs(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, totals(sum)).install()
	s.start()
	s.settled("a", "1")
	s.db.MustExec("alter system set max_slot_wal_keep_size = -1")
	s.db.MustExec("select pg_reload_conf()")
	testenv.Until(t, "the slot is gone", func() bool {
		s.db.MustExec("update sales set cents = 50")
		return s.db.Int("select count(*) from pg_replication_slots") == 0
	})
	_, err := s.client.Get(s.patience(), "a", "1", client.Settled())
	require.ErrorContains(t, err, "would fill the disk")
}

func TestACommitThatWaitsForAStandbyIsHeldBackUntilItIsVisible(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, strings.Replace(totals(sum), "debounce: 20ms", "debounce: 0s, max_lag: 1s", 1)).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))

	var committing sync.WaitGroup
	committing.Go(func() { s.db.MustExec("set local synchronous_commit = on; update sales set cents = 50") })
	s.awaitUnproved("a", "behind")
	s.db.MustExec("select pg_cancel_backend(pid) from pg_stat_activity where wait_event = 'SyncRep'")
	committing.Wait()
	s.wait()
	require.Equal(t, "50", s.read("a", "1", client.NoWait()))
}

func TestTheLogNeverFailsAWriteAndNamesANewPartition(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, `create table sales (shop int, cents int) partition by list (cents); create table first partition of sales for values in (5, 6);
		insert into sales values (1, 5)`, strings.Replace(totals(sum), "debounce: 20ms", "max_lag: 1s", 1)).install()
	s.start()
	s.db.MustExec("update sales set cents = 6")
	require.Equal(t, "6", s.settled("a", "1"))

	s.db.MustExec("create table second partition of sales for values in (7, 8); insert into sales values (1, 7); update sales set cents = 8 where cents = 7")
	require.Contains(t, s.awaitUnproved("a", "gap").Reason, "second is not in Settle's publication")
	s.install().awaitUnproved("a", "")
	require.Equal(t, "14", s.settled("a", "1"))

	s.db.MustExec("alter table second add primary key (cents), replica identity default")
	s.settled("a", "1")
	s.db.MustExec("delete from second") // with no old row
	require.Equal(t, "6", s.settled("a", "1"))
}

func TestTheLogNoticesPartitionsThatWereAwayOrThereForAMoment(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, `create table sales (shop int, cents int) partition by list (cents); create table first partition of sales for values in (5, 6);
		insert into sales values (1, 5)`, totals(sum)).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	s.db.MustExec("alter table sales detach partition first; update first set cents = 6")
	testenv.Until(t, "the change is read", func() bool {
		return s.db.Int("select count(*) from pg_replication_slots where confirmed_flush_lsn >= pg_current_wal_flush_lsn()") == 1
	})
	s.db.MustExec("alter table sales attach partition first for values in (5, 6)")
	require.Equal(t, "6", s.settled("a", "1"))

	s.db.MustExec("create table second partition of sales for values in (7); insert into sales values (2, 7)")
	require.Equal(t, "7", s.read("a", "2"))
	s.db.MustExec("drop table second")
	value, _ := s.client.Get(s.patience(), "a", "2", client.Settled())
	require.NotEqual(t, "7", string(value.Data))
}

func TestInstallSaysWhatTheLogLacks(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, fromLog+totals(sum))
	for _, command := range []string{"install", "check"} {
		stdout, stderr, err := s.settle(command)
		require.Error(t, err)
		require.Regexp(t, `(?s)wal_level is replica; run ALTER.*would fill the disk; run ALTER`, stdout+stderr)
	}

	s = newLogSite(t, sales+"create role app login; alter table sales set unlogged", totals(sum))
	_, stderr, _ := s.settle("install")
	require.Contains(t, stderr, "sales is unlogged")
	s.yaml = strings.Replace(s.yaml, "settle@", "app@", 1)
	_, stderr, _ = s.settle("install")
	require.Contains(t, stderr, "ALTER ROLE app REPLICATION")

	s.db.MustExec("alter role app replication; alter table sales set logged; grant select on sales to app")
	_, stderr, _ = s.settle("install")
	require.Contains(t, stderr, "SETTLE_OWNER_URL")
	_, stderr, err := s.settle("install", "--owner-url", s.db.URL)
	require.NoError(t, err, stderr)
	s.start()
	s.settled("a", "1")
	s.db.MustExec("update sales set cents = 50")
	require.Equal(t, "50", s.settled("a", "1"))
}

func TestWithTheLogAChangedQueryNeedsNoInstallation(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, tracker, followed(map[string]string{"a": "select count(*) from comments, issues where $1 <> ''"})).install()
	old := s.start()
	s.settled("a", "1")
	s.yaml = s.withoutAggregates() +
		followed(map[string]string{"b": "select count(*) as n from comments c join issues i on i.id = c.issue where project = $1"})
	s.start()
	s.settled("b", "1")
	s.settled("b", "3")
	s.db.MustExec("insert into comments values (5)") // the first relay has the slot
	require.JSONEq(t, `[{"n": 1}]`, s.settled("b", "1"))
	require.Contains(t, s.settled("a", "1"), "2")
	before := s.get("b", "3").Version
	old.Stop()
	s.db.MustExec("insert into comments values (5)")
	require.JSONEq(t, `[{"n": 2}]`, s.settled("b", "1"))
	require.Equal(t, before, s.get("b", "3", client.Settled()).Version)
}

func TestSwitchingBetweenTriggersAndTheLogLosesNoChange(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, totals(sum))
	withLog := s.yaml
	withTriggers := strings.Replace(withLog, "changes: log", "changes: triggers", 1)
	s.yaml = withTriggers
	old, cents := s.install().start(), 5
	write := func() {
		cents++
		s.db.MustExec(fmt.Sprint("update sales set cents = ", cents))
		require.Equal(t, fmt.Sprint(cents), s.settled("a", "1"))
	}
	for _, yaml := range []string{withLog, withTriggers} {
		write()
		s.yaml = yaml
		s.install()
		write()
		next := s.start()
		write()
		old.Stop()
		old = next
		write()

		s.db.MustExec("update settle_needs set seen_at = now() - interval '1 minute' where need like '%from_log%' = $1", yaml == withTriggers)
		s.install()
		write()
		triggers, slots := s.db.Int("select count(*) from pg_trigger"), s.db.Int("select count(*) from pg_replication_slots")
		require.Equal(t, []bool{yaml == withTriggers, yaml == withLog}, []bool{triggers > 0, slots > 0})
	}
}

func TestAHugeTransactionBecomesOneInvalidationOfAll(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales, totals(sum)).install()
	s.start()
	s.settled("a", "30000")
	require.EqualValues(t, 1, s.rebuildsFor("insert into sales select i, 1 from generate_series(1, 30000) i"))
	require.Equal(t, "1", s.read("a", "30000"))
}
