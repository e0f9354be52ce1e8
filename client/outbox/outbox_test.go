package outbox_test

import (
	"database/sql"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client/outbox"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

func begin(t *testing.T, db *testenv.Database) (outbox.Dialect, *sql.Tx) {
	t.Helper()
	table, err := install.TableSQL(db.Dialect)
	require.NoError(t, err)
	db.MustRun(table)
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	return map[database.Dialect]outbox.Dialect{
		database.Postgres: outbox.Postgres, database.MySQL: outbox.MySQL, database.SQLite: outbox.SQLite,
	}[db.Dialect], tx
}

func TestEveryFieldIsWrittenWithTheTransaction(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		dialect, tx := begin(t, db)
		invs := []event.Invalidation{
			{Aggregate: "a", Key: "it's 日本", Now: true, TraceParent: "trace"},
			{Aggregate: "a", Prefix: "7/", Reason: "\x00\xff" + strings.Repeat("é", 100_000)},
			{Aggregate: "a", All: true},
		}
		for i := range 10_000 { // more than one statement has placeholders for
			invs = append(invs, event.Invalidation{Aggregate: "b", Key: strconv.Itoa(i)})
		}
		require.NoError(t, dialect.Emit(t.Context(), tx, invs...))
		require.NoError(t, dialect.Emit(t.Context(), tx))
		require.Zero(t, db.Int("select count(*) from settle_outbox"))
		require.NoError(t, tx.Commit())

		for condition, want := range map[string]int{
			"event_key = 'it''s 日本' and event_now and traceparent = 'trace'": 1,
			"event_prefix = '7/' and octet_length(reason) = 255":             1,
			"event_all": 1,
			"aggregate = 'b' and event_prefix is null and not event_all and not event_now": 10_000,
		} {
			require.Equal(t, want, db.Int("select count(*) from settle_outbox where "+condition), condition)
		}
	})
}

func TestInvalidInvalidationLeavesTheTransactionUsable(t *testing.T) {
	db := testenv.Postgres(t)
	dialect, tx := begin(t, db)
	for _, bad := range []event.Invalidation{{Aggregate: "no way"}, {Aggregate: "a", Key: "\x00"}, {Aggregate: "a", Key: "1", All: true}} {
		err := dialect.Emit(t.Context(), tx, event.Invalidation{Aggregate: "a"}, bad)
		require.ErrorIs(t, err, event.ErrInvalid)
		require.ErrorContains(t, err, "invalidation 2 of 2")
	}
	require.ErrorIs(t, outbox.Dialect(0).Invalidate(t.Context(), tx, "a", "1"), event.ErrInvalid)
	require.NoError(t, dialect.Invalidate(t.Context(), tx, "a", "1"))
	require.NoError(t, tx.Commit())
	require.Equal(t, 1, db.Int("select count(*) from settle_outbox"))
}

func TestPgxTransactionTakesRowsWithTags(t *testing.T) {
	db := testenv.Postgres(t)
	table, err := install.TableSQL(db.Dialect)
	require.NoError(t, err)
	db.MustRun(table)
	conn, err := pgx.Connect(t.Context(), db.URL)
	require.NoError(t, err)
	defer conn.Close(t.Context())
	require.NoError(t, pgx.BeginFunc(t.Context(), conn, func(tx pgx.Tx) error {
		return outbox.EmitPgx(t.Context(), tx, event.Invalidation{Aggregate: "board", Key: "1"}, event.Invalidation{Tag: "user:7"})
	}))
	require.Equal(t, 2, db.Int("select count(*) from settle_outbox where event_key = '1' or event_tag = 'user:7'"))
}
