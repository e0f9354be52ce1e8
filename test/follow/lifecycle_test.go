package follow_test

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// inBothModes gives a test the start of its settle.yaml.
func inBothModes(t *testing.T, test func(t *testing.T, db *testenv.Database, databases string)) {
	t.Helper()
	t.Run("triggers", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.Postgres(t), "databases: {main: '$DB'}\n")
	})
	t.Run("log", func(t *testing.T) {
		t.Parallel()
		test(t, testenv.StartLogicalPostgres(t).NewDatabase(t), fromLog)
	})
}

func (s *site) dump(args ...string) string {
	s.Helper()
	text, err := exec.CommandContext(s.Context(), testenv.PostgresProgram(s, "pg_dump"), append(args, s.db.URL)...).Output()
	require.NoError(s, err)
	return regexp.MustCompile(`(?m)^\\.*restrict.*$`).ReplaceAllString(string(text), "")
}

func (s *site) mustSettle(args ...string) string {
	s.Helper()
	stdout, stderr, err := s.settle(args...)
	require.NoError(s, err, stderr)
	return stdout
}

func TestUninstallLeavesPostgresAsInstallFoundIt(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, tracker+`create table parts (n int not null) partition by list (n); create table one partition of parts default;
			create unique index "by n" on one (n); alter table one replica identity using index "by n"; alter table comments replica identity nothing`,
			databases+followed(map[string]string{"a": "select count(*) from comments c join issues i on i.id = c.issue where project = $1"})+
				"outbox: [{database: main, triggers: [{table: parts, invalidate: [{aggregate: a, key: '{n}'}]}]}]")
		before := s.dump("--schema-only")
		require.Regexp(t, `Added \d tables: settle_fleet`, s.mustSettle("install"))
		require.Equal(t, "Database main has all that it needs.\n", s.mustSettle("install"))
		s.start()
		s.settled("a", "1")

		stdout, _, err := s.settle("uninstall")
		require.Error(t, err)
		require.Contains(t, stdout, "Would remove")
		require.Contains(t, s.mustSettle("uninstall", "--yes"), "function")
		require.Equal(t, before, s.dump("--schema-only"))
		require.Zero(t, s.db.Int("select count(*) from pg_replication_slots where database = current_database()"))
		require.Contains(t, s.mustSettle("uninstall", "--yes"), "nothing of Settle's")
	})
}

func TestUninstallKeepsAnIdentityThatAnotherPublicationNeeds(t *testing.T) {
	t.Parallel()
	s := newLogSite(t, sales+`create schema "App"; create table "App".t (n int); insert into "App".t values (1)`,
		followed(map[string]string{"a": sum, "b": `select count(*) from "App".t where n = $1`})).install()
	s.db.MustExec(`create publication other for table "App".t; alter table sales rename to sold`)
	s.mustSettle("uninstall", "--yes")
	s.db.MustExec(`update "App".t set n = 2`)
	require.Equal(t, 1, s.db.Int("select count(*) from pg_class where relreplident = 'f'"))
}

func TestInstallAndUninstallOnEachDatabase(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		t.Parallel()
		s := newSite(t, db, sales, `aggregates: {a: {sql: {database: main, result: value, query: "select max(cents) from sales"}}}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a}]}]}]`)
		_, stderr, err := s.settle("install", "--owner-url", testenv.SQLite(t).URL)
		require.Error(t, err)
		require.Contains(t, stderr, "another database")

		require.Regexp(t, `Added \d triggers`, s.mustSettle("install"))
		daemon := s.start()
		s.settled("a", "")
		db.MustExec("update sales set cents = 50")
		require.Equal(t, "50", s.settled("a", ""))
		daemon.Stop()

		require.Regexp(t, `Removed \d triggers`, s.mustSettle("uninstall", "--yes"))
		require.Contains(t, s.mustSettle("uninstall", "--yes"), "nothing of Settle's")
		db.MustExec("update sales set cents = 60")
	})
}

func TestInstallKeepsWhatRunningWorkersNeedAndNoMore(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, sales+"create table refunds (like sales)", databases+totals(sum)).install()
		first := s.start()
		require.Equal(t, "5", s.settled("a", "1"))
		s.wait()
		before := s.rebuilds()

		s.yaml = s.withoutAggregates() +
			followed(map[string]string{"b": "select count(*) from refunds where shop = $1", "c": "select count(*) from sales where cents = $1"})
		_, stderr, err := s.settle("install")
		require.NoError(t, err)
		require.Contains(t, stderr, "running workers have other rules for a")
		s.wait()
		require.Equal(t, before, s.rebuilds())
		db.MustExec("update sales set cents = 50")
		require.Equal(t, "50", s.settled("a", "1"))

		first.Stop()
		s.yaml = s.withoutAggregates()
		require.Contains(t, s.mustSettle("install"), "Removed")
		require.Zero(t, db.Int(`select (select count(*) from pg_trigger) + (select count(*) from pg_publication)
			+ (select count(*) from pg_replication_slots where database = current_database())`))
	})
}

func TestARelayReachesAnotherFilesKeysInAllTheirSpellings(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, sales+"create table prices (amount numeric)", databases+totals(sum)).install()
		s.start()
		s.settled("a", "1")
		s.yaml = s.withoutAggregates() + followed(map[string]string{"b": "select count(*) from prices where amount = $1"})
		second := s.install().start()
		require.Contains(t, s.settled("b", "1.5"), "0")
		s.wait()
		second.Stop()

		db.MustExec("insert into prices values (1.50)")
		s.settled("a", "1") // so the first relay has sent it
		s.start()
		require.Contains(t, s.settled("b", "1.5"), "1")
	})
}

func TestABrokenQueryLeavesItsNeighboursSettled(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, sales+"alter table sales add tip int",
			databases+followed(map[string]string{"a": sum, "tips": "select sum(tip) from sales where shop = $1"})).install()
		s.start()
		s.settled("a", "1")
		db.MustExec("alter table sales rename tip to bonus")
		s.settled("a", "1")
		db.MustExec("update sales set cents = 50")
		require.Contains(t, s.settled("a", "1"), "50")
		_, err := s.client.Get(s.patience(), "tips", "1", client.Settled())
		require.ErrorContains(t, err, "tip")
	})
}

func TestADataOnlyRestoreCollidesWithNoneOfSettlesRows(t *testing.T) {
	t.Parallel()
	yaml := followed(map[string]string{"a": "select count(*) from comments c join issues i on i.id = c.issue where project = $1"})
	var sites [2]*site
	for i := range sites {
		sites[i] = newSite(t, testenv.Postgres(t), tracker, yaml).install()
		daemon := sites[i].start()
		sites[i].settled("a", "1")
		daemon.Stop()
		sites[i].db.MustExec("insert into comments values (5); delete from issues where id = 6")
	}
	target := sites[1]
	target.db.MustExec("truncate issues")
	restore := exec.CommandContext(t.Context(), testenv.PostgresProgram(t, "psql"), "-v", "ON_ERROR_STOP=1", target.db.URL)
	restore.Stdin = strings.NewReader(sites[0].dump("--data-only"))
	output, err := restore.CombinedOutput()
	require.NoError(t, err, "%s", output)
	target.start()
	require.Contains(t, target.settled("a", "1"), "2")
}

func TestRulesOfOneTableShareTheirRows(t *testing.T) {
	t.Parallel()
	queries := map[string]string{"counts": "select count(*) from sales where shop = $1"}
	for i := range 40 {
		queries[fmt.Sprint("q", i)] = sum
	}
	s := newSite(t, testenv.Postgres(t), sales, followed(queries)).install()
	s.db.MustExec("delete from settle_outbox; update sales set cents = 7 where shop = 1")
	lists, err := database.Column[string](t.Context(), s.db, "select aggregate from settle_outbox")
	require.NoError(t, err)
	require.Len(t, lists, 2)
	require.Equal(t, 40, strings.Count(strings.Join(lists, ""), ",q"))
	require.NotContains(t, strings.Join(lists, ""), "counts")
}

func TestAStreamThatRedisRefusesHoldsUpNoOtherAndLosesNothing(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newSite(t, db, sales, databases+followed(map[string]string{"a": sum, "b": sum})).install()
		s.start()
		s.settled("a", "1")
		s.settled("b", "1")
		s.wait()
		rdb := s.client.Redis()
		require.NoError(t, rdb.Do(t.Context(), "acl", "setuser", "default", "-xadd", "(+xadd ~settle:{a}:*)").Err())
		db.MustExec("update sales set cents = 50")
		require.Contains(t, s.settled("a", "1"), "50")
		require.NoError(t, rdb.Do(t.Context(), "acl", "setuser", "default", "+xadd").Err())
		testenv.Until(t, "b is settled again", func() bool {
			value, err := s.client.Get(s.patience(), "b", "1", client.Settled())
			if err == nil {
				require.Contains(t, string(value.Data), "50")
			}
			return err == nil
		})
	})
}

func TestARowTriggerWritesEachKeyOnceInATransaction(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), `create table sales (shop int, cents int) partition by list (shop); create table rest partition of sales default;
		insert into sales select i % 10, 1 from generate_series(1, 1000) i`, totals(sum)).install()
	s.db.MustExec("delete from settle_outbox")
	s.db.SetMaxOpenConns(1)
	for round := 1; round <= 2; round++ {
		s.db.MustExec("begin; savepoint undone; update sales set cents = 0; rollback to undone; update sales set cents = cents + 1; commit")
		require.Equal(t, 10*round, s.db.Int("select count(*) from settle_outbox"))
	}
}

func (s *site) withoutAggregates() string {
	before, _, _ := strings.Cut(s.yaml, "aggregates:")
	return before
}
