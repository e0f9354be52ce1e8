package handlers_test

import (
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

func TestNoStyleOfTheSessionChangesAValue(t *testing.T) {
	db := testenv.Postgres(t)
	db.SetMaxOpenConns(1)
	q := handlers.Query{Result: handlers.Row, Text: `select 1234567890123456::float8 x, to_json(0.1::float8 + 0.2) j,
		date '2026-03-01' d, interval '-1 day -2 hours' i, '\x00ff'::bytea::text b`}
	h, err := handlers.SQL(db.DB.DB, q)
	require.NoError(t, err)
	const want = `{"x":1234567890123456,"j":0.30000000000000004,"d":"2026-03-01","i":"-1 days -02:00:00","b":"\\x00ff"}`
	for name, value := range map[string]string{"extra_float_digits": "0", "datestyle": "German, DMY", "intervalstyle": "sql_standard", "bytea_output": "escape"} {
		db.MustExec("reset all; set " + name + " = '" + value + "'")
		result, err := h.Rebuild(t.Context(), handlers.Request{})
		require.NoError(t, err)
		require.Equal(t, want, string(result.Data), name)

		q.Settings = map[string]string{"app.tenant": "7"}
		require.Equal(t, want, string(mustQuery(t, db, q).Data), name)
		left, err := database.Column[string](t.Context(), db, "show "+name)
		require.NoError(t, err)
		require.Equal(t, []string{value}, left, "the session is the app's own")
	}
	q.Settings = map[string]string{"intervalstyle": "iso_8601"}
	require.Contains(t, string(mustQuery(t, db, q).Data), "P-1DT-2H", "a query may choose for itself")
}

func TestTextIsRightInADatabaseOfAnotherEncoding(t *testing.T) {
	first := testenv.Postgres(t)
	u, err := url.Parse(first.URL)
	require.NoError(t, err)
	u.Path += "_latin"
	first.MustExec("create database " + u.Path[1:] + " encoding 'LATIN1' template template0")
	q := handlers.Query{Text: "select $1 = chr(233) as same, chr(233) as e", Args: []string{"é"}, Result: handlers.Row}
	require.JSONEq(t, `{"same": true, "e": "é"}`, string(mustQuery(t, testenv.OpenDatabase(t, u.String()), q).Data))
}

func TestNoDefaultOfAMySQLServerCutsOrAgesAValue(t *testing.T) {
	db := testenv.StartMySQL(t).NewDatabase(t)
	db.MustRun("create table t (n int);\ninsert into t values (1), (2);\nset global sql_select_limit = 1, global autocommit = 0;")
	later, q := testenv.OpenDatabase(t, db.URL), handlers.Query{Text: "select n from t order by n"}
	require.JSONEq(t, `[{"n":1},{"n":2}]`, string(mustQuery(t, later, q).Data))
	db.MustRun("delete from t where n = 1;\ncommit;")
	require.JSONEq(t, `[{"n":2}]`, string(mustQuery(t, later, q).Data))
}
