package relay_test

import (
	"crypto/rand"
	"database/sql"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

var onSolves = trigger.Spec{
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
	db.MustRun(statement + ";")
	type row struct {
		aggregate        string
		key, prefix, tag sql.NullString
	}
	taken, err := database.Collect(t.Context(), db.DB, func(r *row) []any { return []any{&r.aggregate, &r.key, &r.prefix, &r.tag} },
		"select aggregate, event_key, event_prefix, event_tag from settle_outbox")
	require.NoError(t, err)
	db.MustExec("delete from settle_outbox")
	var targets []string
	for _, r := range taken {
		switch {
		case r.key.Valid:
			targets = append(targets, r.aggregate+":"+r.key.String)
		case r.tag.String != "":
			targets = append(targets, r.aggregate+"#"+r.tag.String)
		default:
			targets = append(targets, r.aggregate+":"+r.prefix.String+"*")
		}
	}
	// Only PostgreSQL has triggers for a whole statement.
	if slices.Sort(targets); db.Dialect != database.Postgres {
		targets = slices.Compact(targets)
	}
	return strings.Join(targets, " ")
}

func TestInstallingInvalidatesWhatOtherTriggersMayHaveMissed(t *testing.T) {
	t.Parallel()
	db, wider := withSolves(t), onSolves
	wider.Columns = nil
	require.Equal(t, "board:*", written(t, db, scriptFor(t, db, onSolves)))
	require.Empty(t, written(t, db, scriptFor(t, db, onSolves)), "the same again")
	require.Equal(t, "board:*", written(t, db, scriptFor(t, db, wider)))
	db.MustExec("alter table solves disable trigger user")
	require.Equal(t, "board:*", written(t, db, scriptFor(t, db, wider)))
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
	install(t, db, onSolves, trigger.Spec{Table: "solves", Invalidate: []event.Target{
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
	spec := trigger.Spec{
		Table: `"My.Schema".Order's "$body$" %s`, Columns: []string{"select"},
		Invalidate: []event.Target{{Aggregate: "a", Key: `'\{{$body${User $install$}{cause}`}},
	}
	install(t, db, spec)
	require.NoError(t, check(t, db, spec))
	require.Equal(t, `a:'\{$body$é!`, written(t, db, "insert into "+table+" values ('', 'é', '!')"))
}

func TestTriggerNeedsNothingOfTheAppsConnection(t *testing.T) {
	t.Parallel()
	db, role := testenv.Postgres(t), "app_"+strings.ToLower(rand.Text())
	db.MustExec(`create table sales (at timestamptz, day date) partition by range (day);
		create table sales_rest partition of sales default; create role ` + role + "; grant insert on sales_rest to " + role)
	install(t, db, trigger.Spec{Table: "public.sales", Invalidate: []event.Target{{Aggregate: "a", Key: "{day}/{at}"}}})
	require.Equal(t, "a:2026-03-01/2026-03-01 12:00:00+00", written(t, db, `begin; set local role `+role+`;
		set local search_path = ''; set local datestyle = 'German'; create temporary table settle_outbox () on commit drop;
		insert into public.sales_rest values ('2026-03-01 12:00Z', '2026-03-01'); commit`))
}

func TestMisspeltColumnFailsTheScriptAndNotTheApp(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	install(t, db, onSolves)
	misspelt := []trigger.Spec{{Table: "solves", Invalidate: []event.Target{{Aggregate: "board", Key: "{contset}"}}}}
	_, err := db.ExecContext(t.Context(), scriptFor(t, db, misspelt...))
	require.ErrorContains(t, err, `"contset" does not exist`)
	require.ErrorContains(t, check(t, db, misspelt...), `no column "contset"`)
	require.Equal(t, "board:7", written(t, db, "insert into solves (contest) values (7)"))
}

func TestCheckSaysWhenATriggerIsMissingOrOutOfDate(t *testing.T) {
	t.Parallel()
	db := withSolves(t)
	for damage, want := range map[string]string{
		"drop trigger settle_outbox_update on solves":             `the update trigger on "solves" is missing`,
		"drop trigger settle_outbox_truncate on solves":           `the truncate trigger on "solves" is missing`,
		"alter table solves disable trigger settle_outbox_delete": "is disabled",
		"drop table settle_outbox":                                "settle_outbox is missing",
	} {
		install(t, db, onSolves)
		require.NoError(t, check(t, db, onSolves))
		db.MustExec(damage)
		require.ErrorContains(t, check(t, db, onSolves), want)
	}
	install(t, db, onSolves)
	require.NoError(t, check(t, db, onSolves))
	changed := onSolves
	changed.Columns = []string{"points"}
	require.ErrorContains(t, check(t, db, changed), "is out of date; run `settle install`")
	changed.Table = "Solves"
	require.ErrorContains(t, check(t, db, changed), `"Solves" does not exist`)
}

func TestCheckSaysWhenTheTableIsMissingOrOutOfDate(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		require.ErrorContains(t, check(t, db), "is missing")
		install(t, db)
		require.NoError(t, check(t, db))
		db.MustExec("alter table settle_outbox drop column event_now")
		require.ErrorContains(t, check(t, db), "is out of date")
	})
}

func TestBadTriggerIsRefused(t *testing.T) {
	for want, spec := range map[string]trigger.Spec{
		"write TABLE or SCHEMA.TABLE": {Table: "a.b.c", Invalidate: onSolves.Invalidate},
		"1 to 63 bytes":               {Table: "t", Columns: []string{strings.Repeat("c", 64)}, Invalidate: onSolves.Invalidate},
		"invalidates nothing":         {Table: "t"},
		"opens no name":               {Table: "t", Invalidate: []event.Target{{Aggregate: "a", Key: "{"}}},
	} {
		_, err := trigger.Tables([]trigger.Spec{spec})
		require.ErrorContains(t, err, want)
	}
}
