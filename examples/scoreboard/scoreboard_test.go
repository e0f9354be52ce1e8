package scoreboard_test

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestScoreboardFollowsTheDatabase(t *testing.T) {
	db, redis := testenv.Postgres(t), testenv.StartRedis(t)
	read := func(name string) string {
		data, err := os.ReadFile(name)
		require.NoError(t, err)
		return string(data)
	}
	settle := func(args ...string) (string, error) {
		config, err := filepath.Abs("settle.yaml")
		require.NoError(t, err)
		cmd := testenv.Command(t, redis.URL(), append(args, "--config", config)...)
		cmd.Env = append(cmd.Env, "DATABASE_URL="+db.URL)
		output, err := cmd.CombinedOutput()
		return string(output), err
	}

	db.MustExec(read("schema.sql"))
	output, err := settle("check")
	require.Error(t, err)
	require.Contains(t, output, "settle_outbox is missing")
	output, err = settle("outbox", "sql")
	require.NoError(t, err, output)
	db.MustExec(output)
	output, err = settle("check")
	require.NoError(t, err, output)

	daemon := testenv.StartDaemon(t, redis.URL(), read("settle.yaml"), "DATABASE_URL="+db.URL)
	awaitBoard := func(contest, want string) {
		t.Helper()
		testenv.Until(t, "board "+contest+" is "+want, func() bool {
			response, err := http.Get(daemon.URL + "/v1/values/leaderboard/" + contest)
			require.NoError(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			require.NoError(t, err)
			return string(body) == want
		})
	}
	// Both have a value from here on, so only an invalidation can change them.
	awaitBoard("42", `[]`)
	awaitBoard("43", `[]`)

	db.MustExec("insert into solves (contest_id, player_id, points) values (42, 1, 100), (42, 2, 300)")
	awaitBoard("42", `[{"name":"lin","score":300},{"name":"ada","score":100}]`)

	db.MustExec("begin; insert into solves (contest_id, player_id, points) values (99, 1, 1); rollback")
	db.MustExec("update solves set contest_id = 43 where player_id = 2")
	awaitBoard("42", `[{"name":"ada","score":100}]`)
	awaitBoard("43", `[{"name":"lin","score":300}]`)

	db.MustExec("update players set name = 'Ada' where id = 1")
	awaitBoard("42", `[{"name":"Ada","score":100}]`)

	db.MustExec("truncate solves")
	awaitBoard("42", `[]`)
	awaitBoard("43", `[]`)

	for _, entry := range redis.Client().XRange(t.Context(), "settle:{leaderboard}:rebuilt", "-", "+").Val() {
		require.NotContains(t, entry.Values["payload"], `"key":"99"`, "the rollback rebuilt its key")
	}
}
