package express_test

import (
	"bufio"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func TestThePageFollowsItsTables(t *testing.T) {
	db, redis := testenv.Postgres(t), testenv.StartRedis(t)
	db.MustRun(read(t, "schema.sql"))
	_, port, err := net.SplitHostPort(testenv.FreeAddr(t))
	require.NoError(t, err)
	env := []string{"DATABASE_URL=" + db.URL, "PORT=" + port}

	app := testenv.NodeApp(t, "node-orms", "app.mjs")
	app.Env, app.Stderr = env, t.Output()
	stdout, err := app.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, app.Start())
	t.Cleanup(func() { _ = app.Wait() })
	require.True(t, bufio.NewScanner(stdout).Scan())

	daemon := testenv.NewDaemon(t, redis.URL(), read(t, "settle.yaml"), env...)
	install := testenv.Command(t, redis.URL(), "install", "--config", daemon.Config)
	install.Env = append(install.Env, env...)
	require.NoError(t, install.Run())
	daemon.Start()
	daemon.AwaitReady()

	for _, step := range [][2]string{
		{"select", `{"name": "red", "members": ["ada"]}`},
		{"insert into member values (1, 'lin')", `{"name": "red", "members": ["ada", "lin"]}`},
		{"update team set private = true", `{"name": "red"}`},
	} {
		db.MustExec(step[0])
		value, err := client.New(redis.Client()).Get(t.Context(), "team", "1", client.Settled())
		require.NoError(t, err)
		require.JSONEq(t, step[1], string(value.Data))
	}
}
