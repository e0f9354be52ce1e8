package relay_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// settle runs a command that needs no Redis, in a folder that has settleYAML unless that is empty.
func settle(t *testing.T, settleYAML string, args ...string) (output string, err error) {
	t.Helper()
	cmd := testenv.Command(t, "redis://"+testenv.FreeAddr(t), args...)
	if settleYAML != "" {
		require.NoError(t, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(settleYAML), 0o600))
	}
	data, err := cmd.CombinedOutput()
	return string(data), err
}

func TestCommandPrintsTheScriptOfOneDatabase(t *testing.T) {
	t.Parallel()
	const (
		one = "databases: {a: 'sqlite:a.db'}\n"
		two = "databases: {a: 'sqlite:a.db', b: 'mysql://db.test/b'}\n"
	)
	for _, c := range []struct {
		file, flag, want string
		fails            bool
	}{
		{"", "--dialect=Postgres", "generated always as identity", false},
		{"", "--dialect=oracle", "write postgres, mysql or sqlite", true},
		{"", "--", "give --dialect", true},
		{one, "--", "nothing will relay these rows", false},
		{two + "outbox: [{database: b}]", "--", "auto_increment", false},
		{two + "outbox: [{database: a}, {database: b}]", "--", "--database among a, b", true},
		{two + "outbox: [{database: a}, {database: b}]", "--database=a", "primary key autoincrement", false},
	} {
		output, err := settle(t, c.file, "outbox", "sql", c.flag)
		require.Equal(t, c.fails, err != nil, output)
		require.Contains(t, output, c.want)
	}
}
