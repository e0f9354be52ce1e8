package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var installing sync.Mutex

// Tool returns the path that scripts/tool prints, which installs it if need be.
func Tool(tb testing.TB, name string) string {
	tb.Helper()
	if os.Getenv("SETTLE_TEST_REQUIRE") == "" {
		tb.Skipf("it needs %s from scripts/tool; `make test` installs that", name)
	}
	installing.Lock()
	defer installing.Unlock()
	return output(tb, moduleRoot(tb), "scripts/tool", name)
}

// NodeApp returns the command for a copy of a script that can import settle-client, and the packages of a Tool.
func NodeApp(tb testing.TB, tool, script string, args ...string) *exec.Cmd {
	tb.Helper()
	packages, outer := Tool(tb, tool), tb.TempDir()
	inner := filepath.Join(outer, "app")
	source, err := os.ReadFile(script)
	require.NoError(tb, err)
	require.NoError(tb, os.MkdirAll(filepath.Join(inner, "node_modules"), 0o700))
	require.NoError(tb, os.WriteFile(filepath.Join(inner, "app.mjs"), source, 0o600))
	for link, target := range map[string]string{
		filepath.Join(outer, "node_modules"):                  filepath.Join(packages, "node_modules"),
		filepath.Join(inner, "generated"):                     filepath.Join(packages, "generated"),
		filepath.Join(inner, "node_modules", "settle-client"): filepath.Join(moduleRoot(tb), "js"),
	} {
		require.NoError(tb, os.Symlink(target, link))
	}
	return exec.CommandContext(tb.Context(), Program(tb, "node"), append([]string{filepath.Join(inner, "app.mjs")}, args...)...)
}
