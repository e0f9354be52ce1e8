package testenv

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Mutation breaks one file of the module, to show that a test can fail.
type Mutation struct{ File, Old, New string }

// Apply returns the file's broken text. It fails if the file has moved on.
func (m Mutation) Apply(tb testing.TB) []byte {
	tb.Helper()
	source, err := os.ReadFile(filepath.Join(moduleRoot(tb), m.File))
	require.NoError(tb, err)
	require.Equal(tb, 1, strings.Count(string(source), m.Old), "a mutant no longer applies to %s; update it: %s", m.File, m.Old)
	return []byte(strings.Replace(string(source), m.Old, m.New, 1))
}

// Build compiles the broken command through an overlay, which leaves the tree alone. It skips unless `make mutants` runs the test.
func (m Mutation) Build(tb testing.TB) (binary string) {
	tb.Helper()
	broken := m.Apply(tb)
	if os.Getenv("SETTLE_FAULT_MUTANTS") == "" {
		tb.Skip("`make mutants` runs it")
	}
	dir := tb.TempDir()
	patched, overlay, binary := filepath.Join(dir, filepath.Base(m.File)), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "settle")
	replace, err := json.Marshal(map[string]map[string]string{"Replace": {m.File: patched}})
	require.NoError(tb, err)
	require.NoError(tb, os.WriteFile(patched, broken, 0o600))
	require.NoError(tb, os.WriteFile(overlay, replace, 0o600))
	cmd := exec.CommandContext(tb.Context(), "go", "build", "-overlay", overlay, "-o", binary, "./cmd/settle")
	cmd.Dir = moduleRoot(tb)
	out, err := cmd.CombinedOutput()
	require.NoError(tb, err, "%s", out)
	return binary
}

func moduleRoot(tb testing.TB) string { return filepath.Dir(output(tb, "", "go", "env", "GOMOD")) }
