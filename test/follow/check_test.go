package follow_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

func TestCheckFindsAllThatNeedsNoKey(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		t.Parallel()
		placeholder := map[bool]string{true: "?", false: "$1"}[db.Dialect == database.MySQL]
		twins := "query: 'select a.shop, b.shop from sales a, sales b where a.shop = " + placeholder + " order by 1 limit 3; ', args: ['{key}']"
		faults := map[string]string{
			twins: `two columns named "shop"`,
			"query: 'with s as (select shop from sales) select * from s, sales'": `two columns named "shop"`,
			"query: select shop from sales, json: [doc]":                         `json names the column "doc"`,
			"query: select shop from sales, tags: labels":                        `tags names the column "labels"`,
			"query: select shop from sales, tags: shop":                          "returns no column",
			twins + ", result: value":                                            "",
			"query: delete from sales, result: none":                             "",
		}
		if db.Dialect == database.Postgres {
			const byShop = "query: 'select cents from sales where shop = "
			faults[byShop+"any($1)', args: ['{keys}'], batch: {key: shop}"] = `batch.key names the column "shop"`
			faults[byShop+"$1', args: ['{keys}'], batch: {key: cents}"] = "{keys} needs an array"
			faults[byShop+"$1', args: [hunter2]"] = "does not fit its placeholder"
			faults["query: select 1, settings: {work_mem: hunter2}"] = "work_mem"
			faults["query: select 1, settings: {timezon: '{key}'}"] = "timezon"
			faults["query: select 1, settings: {timezone: '{key}', app.user: '{key}'}"] = ""
		}
		var (
			yaml strings.Builder
			want []string
		)
		for sql, fault := range faults {
			fmt.Fprintf(&yaml, "  q%d: {sql: {database: main, %s}}\n", len(want), sql)
			want = append(want, fault)
		}
		stdout, _, err := newSite(t, db, sales, "aggregates:\n"+yaml.String()).settle("check", "--json")
		require.Error(t, err)
		require.NotContains(t, stdout, "hunter2")
		stdout = strings.ReplaceAll(stdout, `\"`, `"`)
		for i, fault := range want {
			_, rest, isFaulted := strings.Cut(stdout, fmt.Sprintf("aggregates.q%d.sql: ", i))
			require.Equal(t, fault != "", isFaulted, "q%d of\n%s%s", i, &yaml, stdout)
			require.Contains(t, strings.Split(rest, "\n")[0], fault)
		}
		require.Equal(t, 2, db.Int("select count(*) from sales"))
	})
}

func TestCheckNamesWhatKeepsABatchFromSharingItsQuery(t *testing.T) {
	t.Parallel()
	_, stderr, err := newSite(t, testenv.Postgres(t), sales, `aggregates: {a: {sql: {database: main, args: ['{keys}'], batch: {key: shop},
  query: 'select * from sales where shop = any($1) order by cents limit 3'}}}`).settle("check")
	require.NoError(t, err)
	require.Regexp(t, `aggregates.a.sql.batch: has no effect.*LIMIT`, stderr)
}

func TestCheckSaysWhoMayCreateTriggersUnderBinaryLogging(t *testing.T) {
	t.Parallel()
	root := testenv.StartLoggingMySQL(t).NewDatabase(t)
	root.MustRun("create user app@'127.0.0.1';\ngrant all on `test%`.* to app@'127.0.0.1';")
	app := testenv.OpenDatabase(t, strings.Replace(root.URL, "root@", "app@", 1))
	s := newSite(t, app, sales, listed("select count(*) from sales where shop = ?", watching("sales", "shop")))
	_, stderr, _ := s.settle("check")
	require.Contains(t, stderr, "log_bin_trust_function_creators")
	_, err := app.ExecContext(t.Context(), "create trigger any_one before insert on sales for each row set @x = 1")
	require.ErrorContains(t, err, "SUPER")

	root.MustExec("set global log_bin_trust_function_creators = 1")
	_, stderr, err = s.install().settle("check")
	require.NoError(t, err, stderr)
	require.NotContains(t, stderr, "log_bin_trust_function_creators")

	root.MustExec("set global log_bin_trust_function_creators = 0")
	root.MustExec("grant super on *.* to app@'127.0.0.1'")
	_, stderr, _ = s.settle("check")
	require.NotContains(t, stderr, "log_bin_trust_function_creators")
}
