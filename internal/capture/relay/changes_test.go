package relay_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

var onSales = trigger.Spec{Table: "sales", Columns: []string{"cents"}, Invalidate: []event.Target{{Aggregate: "a", Key: "{shop}"}}}

func requireWritten(t *testing.T, db *testenv.Database, steps [][2]string) {
	t.Helper()
	for _, step := range steps {
		require.Equal(t, step[1], written(t, db, step[0]), step[0])
	}
}

func TestEachDatabasesTriggersWriteTheSameKeys(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.MustExec("create table sales (id int primary key, shop int, cents int, note varchar(9))")
		require.Equal(t, "a:*", written(t, db, strings.TrimSuffix(scriptFor(t, db, onSales), ";\n")))
		require.Empty(t, written(t, db, strings.TrimSuffix(scriptFor(t, db, onSales), ";\n")), "the same again")
		require.NoError(t, check(t, db, onSales))
		requireWritten(t, db, [][2]string{
			{"insert into sales values (1, 7, 5, ''), (2, 7, 6, ''), (3, null, 1, '')", "a:7"},
			{"update sales set note = 'x', cents = cents", ""},
			{"update sales set cents = 11 - cents where shop = 7", "a:7"}, // two rows swap
			{"update sales set shop = 8 where id = 1", "a:7 a:8"},
			{"delete from sales where id > 1", "a:7"},
		})

		tagging := trigger.Spec{Table: "sales", Columns: []string{"note"}, Invalidate: []event.Target{{Tag: `it's \ {note}`}, {Aggregate: "b", Prefix: "{shop}/"}}}
		require.ErrorContains(t, check(t, db, tagging), "out of date")
		install(t, db, tagging)
		requireWritten(t, db, [][2]string{{"update sales set note = 'X'", `#it's \ X #it's \ x b:8/*`}})
	})
}

func TestRowsThatACascadeChangesAreWritten(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		if db.Dialect == database.SQLite {
			db.SetMaxOpenConns(1)
			db.MustExec("pragma foreign_keys = on")
		}
		db.MustRun(`create table regions (id int primary key, parent int, foreign key (parent) references regions (id) on delete cascade);
			create table shops (id int primary key, region int, foreign key (region) references regions (id) on delete cascade);
			create table clerks (id int primary key);
			create table sales (shop int, cents int, foreign key (shop) references shops (id) on delete cascade on update cascade,
				foreign key (cents) references clerks (id) on delete set null);
			insert into regions values (1, null), (2, null), (3, null), (4, 3), (5, 4);
			insert into shops values (1, 1), (2, 1), (3, 2), (4, 2), (5, 5);
			insert into clerks values (1), (2);
			insert into sales values (1, 1), (2, 1), (3, 2), (4, 1), (5, 1);`)
		install(t, db, onSales)
		requireWritten(t, db, [][2]string{
			{"delete from shops where id = 4", "a:4"},
			{"delete from regions where id = 1", "a:1 a:2"},
			{"delete from clerks where id = 2", "a:3"},
		})
		require.Regexp(t, `^a:(\*|3 a:30)$`, written(t, db, "update shops set id = 30 where id = 3"))
		require.Regexp(t, `^a:(\*|5)$`, written(t, db, "delete from regions where id = 3"), "through a cycle")
	})
}

func TestACascadeThatWaitsForARowDoesNotHoldTheOutbox(t *testing.T) {
	t.Parallel()
	ctx, db := t.Context(), testenv.MySQL(t)
	db.MustRun(`create table shops (id int primary key);
		create table sales (shop int, cents int, foreign key (shop) references shops (id) on delete cascade);
		insert into shops values (1), (2), (3);
		insert into sales values (1, 5), (2, 5), (3, 5);`) // so that the first shop's gap lock ends before the third's rows
	install(t, db, onSales)
	db.MustExec("delete from settle_outbox")
	db.SetMaxOpenConns(3)

	other, err := db.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = other.ExecContext(ctx, "select id from shops where id = 2 for update")
	require.NoError(t, err)
	deleted := make(chan error, 1)
	go func() {
		_, err := db.ExecContext(ctx, "delete from shops where id in (1, 2) order by id")
		deleted <- err
	}()
	peek, err := db.BeginTx(ctx, &sql.TxOptions{Isolation: sql.LevelReadUncommitted})
	require.NoError(t, err)
	testenv.Until(t, "the delete has written the first shop's key", func() bool {
		keys, err := database.Column[string](ctx, peek, "select event_key from settle_outbox")
		require.NoError(t, err)
		return len(keys) > 0
	})
	require.NoError(t, peek.Rollback())

	_, err = other.ExecContext(ctx, "insert into sales values (3, 6)")
	require.NoError(t, err)
	require.NoError(t, other.Commit())
	require.NoError(t, testenv.Receive(t, deleted))
}

func TestRowThatReplaceDeletesIsWritten(t *testing.T) {
	t.Parallel()
	for _, db := range []*testenv.Database{testenv.MySQL(t), testenv.SQLite(t)} {
		db.MustExec("create table sales (id integer primary key, shop int, cents int unique)")
		install(t, db, onSales)
		requireWritten(t, db, [][2]string{
			{"insert into sales values (1, 7, 1), (2, 8, 2)", "a:7 a:8"},
			{"replace into sales values (1, 9, 2)", "a:7 a:8 a:9"},
		})
	}
}

func TestEveryStatementOfPostgresIsWrittenOncePerKey(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("create table sales (id int primary key, shop int, cents int)")
	install(t, db, onSales)
	requireWritten(t, db, [][2]string{
		{"insert into sales select i, i % 2, 0 from generate_series(1, 5000) i", "a:0 a:1"},
		{"update sales set cents = 1 where id = 1", "a:1"}, // its plan is kept for the next
		{"update sales set cents = 2", "a:0 a:1"},
		{"insert into sales values (1, 3, 0), (0, 4, 0) on conflict (id) do update set shop = 3", "a:1 a:3 a:4"},
		{"copy sales from program 'echo 9001,5,0' csv", "a:5"},
		{"begin; set local session_replication_role = replica; delete from sales where id = 0; commit", "a:4"},
	})
	if db.Int("select current_setting('server_version_num')::int") >= 150000 {
		requireWritten(t, db, [][2]string{{"merge into sales using (values (9001)) v (id) on sales.id = v.id when matched then delete", "a:5"}})
	}
}

func TestChildrenAndPartitionsAreWatchedOrNamed(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("create table sales (shop int, cents int); create table jan () inherits (sales)")
	install(t, db, onSales)
	requireWritten(t, db, [][2]string{{"insert into jan values (1, 1)", "a:1"}, {"update sales set cents = 2", "a:1"}, {"truncate jan", "a:*"}})
	db.MustExec("create table feb () inherits (sales)")
	require.ErrorContains(t, check(t, db, onSales), "feb, which inherits")

	db.MustExec("drop table sales cascade; create table sales (shop int, cents int) partition by list (shop); create table one partition of sales for values in (1)")
	install(t, db, onSales)
	db.MustExec("create table two partition of sales for values in (2)")
	require.NoError(t, check(t, db, onSales))
	requireWritten(t, db, [][2]string{{"insert into two values (2, 1)", "a:2"}, {"truncate one", "a:*"}})
	install(t, db, onSales)
	require.NoError(t, check(t, db, onSales))
}

func TestNoMigrationFailsTheAppsWrites(t *testing.T) {
	t.Parallel()
	for _, db := range []*testenv.Database{testenv.Postgres(t), testenv.MySQL(t)} {
		db.MustExec("create table sales (id int, shop int, cents int)")
		install(t, db, onSales)
		db.MustExec("insert into sales values (1, 1, 1)")
		db.MustExec("alter table sales rename column shop to store")
		requireWritten(t, db, [][2]string{{"delete from settle_outbox", ""}, {"update sales set cents = 2", "a:*"}, {"insert into sales values (2, 2, 2)", "a:*"}})
		require.ErrorContains(t, check(t, db, onSales), `no column "shop"`)
		db.MustExec("alter table sales rename column store to shop")
		db.MustExec("drop table settle_outbox")
		db.MustExec("update sales set cents = 3")
		require.ErrorContains(t, check(t, db, onSales), "settle_outbox is missing")
	}
}

func TestUpgradeFindsAGapInTheOldTriggersButLosesNoRow(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.MustExec("create table sales (id int, shop int, cents int)")
	specs := []trigger.Spec{onSales, {Table: "sales", Invalidate: []event.Target{{Aggregate: "b", Prefix: "x {shop}/"}, {Aggregate: "c", All: true}, {Aggregate: "d"}}}}
	cmd := testenv.CommandOf(t, testenv.ReleasedBinary(t), "redis://"+testenv.FreeAddr(t), "outbox", "sql")
	require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(`
databases: {main: "`+db.URL+`"}
outbox:
  - database: main
    triggers:
      - {table: sales, columns: [cents], invalidate: [{aggregate: a, key: "{shop}"}]}
      - {table: sales, invalidate: [{aggregate: b, prefix: "x {shop}/"}, {aggregate: c, all: true}, {aggregate: d}]}`), 0o600))
	script, err := cmd.Output()
	require.NoError(t, err)
	db.MustExec(string(script))
	require.ErrorContains(t, check(t, db, specs...), "run `settle install`")

	rdb := testenv.StartRedis(t).Client()
	stop := startRelay(t, db, rdb, specs...)
	db.MustExec("insert into sales values (1, 7, 1)")
	awaitEmpty(t, db)
	require.Contains(t, collect(t, rdb, "a"), event.Invalidation{Aggregate: "a", Key: "7", Reason: "sales.insert"})
	install(t, db, specs...)
	db.MustExec("insert into settle_outbox (aggregate, event_tag) values ('a', 'user:7')")
	awaitEmpty(t, db)
	require.Contains(t, collect(t, rdb, "a"), event.Invalidation{Aggregate: "a", Tag: "user:7"})
	stop()
	require.NoError(t, check(t, db, specs...))
	requireWritten(t, db, [][2]string{{"insert into sales values (2, 8, 1), (3, 8, 1)", "a:8 b:x 8/* c:* d:"}})
}
