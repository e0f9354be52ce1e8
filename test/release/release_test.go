// Package release holds what a release promises beyond behaviour: the public Go
// API, light dependencies, and deployment files that match the daemon.
//
// With the build tag "release" (make check-release) it also installs the last
// commit outside the checkout, in each way that a user can.
package release

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/settle/settle"
	root   = "../.."
)

// output runs a command that must succeed.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", cmd, out, &stderr)
	return strings.TrimSpace(string(out))
}

// goList returns the lines that "go list args..." prints in the module's root.
func goList(t *testing.T, args ...string) []string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list"}, args...)...)
	cmd.Dir = root
	return strings.Split(output(t, cmd), "\n")
}
