package outbox_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/outbox"
	"github.com/settle/settle/internal/testenv"
)

var onSolves = outbox.Trigger{
	Table: "solves", Columns: []string{"points", "details"},
	Invalidate: []event.Target{{Aggregate: "board", Key: "{contest}"}},
}

func withSolves(t *testing.T) *testenv.Database {
	t.Helper()
	db := testenv.Postgres(t)
	db.MustExec("create table solves (id int, contest bigint, points int, details json, seen int)")
	return db
}

// written runs a statement, and takes the rows that it put in the outbox.
func written(t *testing.T, db *testenv.Database, statement string) (rows string) {
	t.Helper()
	db.MustExec(statement)
	require.NoError(t, db.QueryRowContext(t.Context(), `with taken as (delete from settle_outbox
		returning aggregate || ':' || coalesce(event_key, event_prefix || '*', case when event_all then '*' end) as target)
		select coalesce(string_agg(target, ' ' order by target), '') from taken`).Scan(&rows))
	return rows
}

func TestTriggerWritesTheKeysThatAChangeTouches(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	install(t, db, onSolves)
	install(t, db, onSolves)
	for _, step := range [][2]string{
		{"insert into solves values (1, 7, 100)", "board:7"},
		{"update solves set points = 90", "board:7"},
		{"update solves set details = '{}'", "board:7"},
		{"update solves set points = null", "board:7"},
		{"update solves set seen = 1, points = points", ""},
		{"update solves set contest = 9223372036854775807", "board:7 board:9223372036854775807"},
		{"begin; update solves set contest = 8; rollback", ""},
		{"update solves set contest = null", "board:9223372036854775807"},
		{"update solves set points = 1", ""},
		{"insert into solves values (2, null), (3, 5)", "board:5"},
		{"delete from solves", "board:5"},
		{"truncate solves", "board:*"},
	} {
		require.Equal(t, step[1], written(t, db, step[0]), step[0])
	}
}

func TestTableMayHaveManyTriggersAndTargets(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	install(t, db, onSolves, outbox.Trigger{Table: "solves", Invalidate: []event.Target{
		{Aggregate: "page", Prefix: "{contest}/"}, {Aggregate: "pair", Key: "{contest}-{points}"}, {Aggregate: "total"}, {Aggregate: "wide", All: true},
	}})
	require.Equal(t, "board:7 page:7/* total: wide:*", written(t, db, "insert into solves (contest) values (7)"))
	require.Equal(t, "page:7/* total: wide:*", written(t, db, "update solves set seen = 1"))
	require.Equal(t, "board:7 page:7/* pair:7-3 total: wide:*", written(t, db, "update solves set points = 3"))
	require.Equal(t, "board:* page:* pair:* total:* wide:*", written(t, db, "truncate solves"))
}

func TestNamesAndTextAreQuoted(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	const table = `"My.Schema"."Order's ""$body$"" %s"`
	db.MustExec(`create schema "My.Schema"; create table ` + table + ` ("select" text, "User $install$" text, cause text)`)
	trigger := outbox.Trigger{
		Table: `"My.Schema".Order's "$body$" %s`, Columns: []string{"select"},
		Invalidate: []event.Target{{Aggregate: "a", Key: `'\{{$body${User $install$}{cause}`}},
	}
	install(t, db, trigger)
	require.NoError(t, outbox.Check(t.Context(), db.DB, []outbox.Trigger{trigger}))
	require.Equal(t, `a:'\{$body$é!`, written(t, db, "insert into "+table+" values ('', 'é', '!')"))
}

func TestTriggerNeedsNothingOfTheAppsConnection(t *testing.T) {
	t.Parallel()
	db, role := testenv.Postgres(t), "app_"+strings.ToLower(rand.Text())
	db.MustExec(`create table sales (at timestamptz, day date) partition by range (day);
		create table sales_rest partition of sales default; create role ` + role + "; grant insert on sales_rest to " + role)
	install(t, db, outbox.Trigger{Table: "public.sales", Invalidate: []event.Target{{Aggregate: "a", Key: "{day}/{at}"}}})
	require.Equal(t, "a:2026-03-01/2026-03-01 12:00:00+00", written(t, db, `begin; set local role `+role+`;
		set local search_path = ''; set local datestyle = 'German'; create temporary table settle_outbox () on commit drop;
		insert into public.sales_rest values ('2026-03-01 12:00Z', '2026-03-01'); commit`))
}

func TestMisspeltColumnFailsTheScriptAndNotTheApp(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	install(t, db, onSolves)
	misspelt := []outbox.Trigger{{Table: "solves", Invalidate: []event.Target{{Aggregate: "board", Key: "{contset}"}}}}
	script, err := outbox.SQL(database.Postgres, misspelt)
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), script)
	require.ErrorContains(t, err, `"contset" does not exist`)
	require.ErrorContains(t, outbox.Check(t.Context(), db.DB, misspelt), `no column "contset"`)
	require.Equal(t, "board:7", written(t, db, "insert into solves (contest) values (7)"))
}

func TestCheckSaysWhenATriggerIsMissingOrOutOfDate(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	check := func(trigger outbox.Trigger) error { return outbox.Check(t.Context(), db.DB, []outbox.Trigger{trigger}) }
	for damage, want := range map[string]string{
		"drop trigger settle_outbox_rows on solves":             `settle_outbox_rows on "solves" is missing`,
		"drop trigger settle_outbox_truncate on solves":         `settle_outbox_truncate on "solves" is missing`,
		"alter table solves disable trigger settle_outbox_rows": "is disabled",
		"drop table settle_outbox":                              "settle_outbox is missing",
	} {
		install(t, db, onSolves)
		require.NoError(t, check(onSolves))
		db.MustExec(damage)
		require.ErrorContains(t, check(onSolves), want)
	}
	install(t, db, onSolves)
	require.NoError(t, check(onSolves))
	changed := onSolves
	changed.Columns = []string{"points"}
	require.ErrorContains(t, check(changed), "is out of date; run what `settle outbox sql` prints")
	changed.Table = "Solves"
	require.ErrorContains(t, check(changed), `"Solves" does not exist`)
}

func TestCheckSaysWhenTheTableIsMissingOrOutOfDate(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		require.ErrorContains(t, outbox.Check(t.Context(), db.DB, nil), "is missing")
		install(t, db)
		require.NoError(t, outbox.Check(t.Context(), db.DB, nil))
		db.MustExec("alter table settle_outbox drop column event_now")
		require.ErrorContains(t, outbox.Check(t.Context(), db.DB, nil), "is out of date")
	})
}

func TestBadTriggerIsRefused(t *testing.T) {
	for want, trigger := range map[string]outbox.Trigger{
		"write TABLE or SCHEMA.TABLE": {Table: "a.b.c", Invalidate: onSolves.Invalidate},
		"1 to 63 bytes":               {Table: "t", Columns: []string{strings.Repeat("c", 64)}, Invalidate: onSolves.Invalidate},
		"invalidates nothing":         {Table: "t"},
		"opens no name":               {Table: "t", Invalidate: []event.Target{{Aggregate: "a", Key: "{"}}},
	} {
		require.ErrorContains(t, trigger.Validate(), want)
	}
	_, err := outbox.SQL(database.MySQL, []outbox.Trigger{onSolves})
	require.ErrorContains(t, err, "triggers need PostgreSQL")
}
