package handlers_test

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// runBatch returns each answer as text. A key that is left out must be asked for alone.
func runBatch(t *testing.T, h handlers.Handler, maxSize int, keys ...string) (map[string]string, error) {
	t.Helper()
	var reqs []handlers.Request
	for _, key := range keys {
		reqs = append(reqs, handlers.Request{Key: key, MaxSize: maxSize})
	}
	answers, err := h.(*handlers.Batch).Run(t.Context(), reqs)
	texts := map[string]string{}
	for key, answer := range answers {
		if texts[key] = string(answer.Result.Data); answer.Err != nil {
			texts[key] = answer.Err.Error()
		}
	}
	return texts, err
}

func TestSQLBatchGivesEachKeyWhatItWouldGetAlone(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		collation := per{mysql: "character set utf8mb4 collate utf8mb4_unicode_ci"}.on(db)
		db.MustExec("create table sales (shop int, name varchar(9) " + collation + ", cents int)")
		db.MustExec(`insert into sales values (7, 'a"b', 1), (7, 'x,y', 2), (8, 'x,y', 3)`)
		batch := func(column string, shape handlers.Shape) handlers.Handler {
			h, err := handlers.SQL(db.DB.DB, handlers.Query{
				Text: fmt.Sprintf("select cents, %s from sales where %[1]s %s order by cents", column, per{
					"= any($1)", "in (select k from json_table(?, '$[*]' columns (k varchar(512) " + collation + " path '$')) as asked)", "in (select value from json_each($1))",
				}.on(db)),
				Args: []string{"{keys}"}, Result: shape, Batch: handlers.SQLBatch{Size: 9, Key: column, AsJSON: db.Dialect != database.Postgres},
			})
			require.NoError(t, err)
			return h
		}

		got, err := runBatch(t, batch("shop", handlers.Rows), 0, "7", "8", "9", "007")
		require.NoError(t, err)
		require.Equal(t, map[string]string{"7": `[{"cents":1,"shop":7},{"cents":2,"shop":7}]`, "8": `[{"cents":3,"shop":8}]`, "9": "[]"}, got)
		alone, err := batch("shop", handlers.Value).Rebuild(t.Context(), handlers.Request{Key: "007"})
		require.NoError(t, err)
		require.Equal(t, "1", string(alone.Data))

		got, err = runBatch(t, batch("name", handlers.Value), 0, `a"b`, "x,y", "X,Y", "NULL")
		require.NoError(t, err)
		require.Equal(t, map[string]string{`a"b`: "1", "x,y": "2", "NULL": handlers.ErrAbsent.Error()}, got)

		_, err = runBatch(t, batch("shop", handlers.Rows), 50, "7", "8")
		require.ErrorContains(t, err, "max_size", "so that the worker splits it")
	})
}

func TestABatchThatWouldMixItsKeysGivesEachAQueryOfItsOwn(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		db.MustRun("create table scores (contest int, points int);\ninsert into scores values (1, 5), (1, 4), (2, 3), (2, 2);")
		from := " from scores where contest " + per{
			"= any($1)", "in (select k from json_table(?, '$[*]' columns (k int path '$')) as asked)", "in (select value from json_each($1))",
		}.on(db)
		for _, c := range []struct {
			query string
			size  int
			want  map[string]string
		}{
			{"select points, contest" + from + " order by 1 desc limit 1", 1, map[string]string{"1": "5", "2": "3"}},
			{"select sum(points) over (), contest" + from, 1, map[string]string{"1": "9", "2": "5"}},
			{"select sum(points) over (partition by contest), contest" + from, 9, map[string]string{"1": "9", "2": "5"}},
		} {
			h, err := handlers.SQL(db.DB.DB, handlers.Query{
				Text: c.query, Args: []string{"{keys}"}, Result: handlers.Value,
				Batch: handlers.SQLBatch{Size: 9, Key: "contest", AsJSON: db.Dialect != database.Postgres},
			})
			require.NoError(t, err)
			require.Equal(t, c.size, h.(*handlers.Batch).Size, c.query)
			got, err := runBatch(t, h, 0, "1", "2")
			require.NoError(t, err)
			require.Equal(t, c.want, got, c.query)
		}
	})
}

func TestASecondSpellingInABatchDoesNotDoubleTheFirst(t *testing.T) {
	db := testenv.Postgres(t)
	h, err := handlers.SQL(db.DB.DB, handlers.Query{
		Text: "select sum(n), k from unnest($1::int[]) k join (values (7, 10), (8, 1)) x (k, n) using (k) group by k",
		Args: []string{"{keys}"}, Result: handlers.Value, Batch: handlers.SQLBatch{Size: 9, Key: "k"},
	})
	require.NoError(t, err)
	got, err := runBatch(t, h, 0, "7", "007", "8")
	require.NoError(t, err)
	require.Equal(t, map[string]string{"7": "10", "8": "1"}, got)
}

func TestSQLTagsComeFromAColumnThatTheValueLacks(t *testing.T) {
	db := testenv.Postgres(t)
	for _, tags := range []string{`'a:1  b,2'`, `array['a:1', 'b,2', null]`, `'["a:1", "b,2"]'::jsonb`} {
		result := mustQuery(t, db, handlers.Query{Text: "select " + tags + " as tags, 5 as n", Tags: "tags"})
		require.JSONEq(t, `[{"n":5}]`, string(result.Data))
		require.Equal(t, []string{"a:1", "b,2"}, result.Tags)
	}
}

func TestHTTPBatchIsOnePostAndOneObject(t *testing.T) {
	h := serve(t, handlers.Endpoint{BatchSize: 9}, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, `{"a": [%q, %s], "b": null}`, r.Method, body)
	})
	got, err := runBatch(t, h, 0, "a", "b", "c")
	require.NoError(t, err)
	absent := handlers.ErrAbsent.Error()
	require.Equal(t, map[string]string{"a": `["POST", {"keys":["a","b","c"]}]`, "b": absent, "c": absent}, got)
}
