package limits

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func check(t *testing.T, yaml string) (output string, err error) {
	path := filepath.Join(t.TempDir(), "settle.yaml")
	require.NoError(t, os.WriteFile(path, []byte(yaml), 0o600))
	return checkFile(t, path)
}

func checkFile(t *testing.T, path string) (output string, err error) {
	unused := "unix://" + filepath.Join(t.TempDir(), "none")
	out, err := testenv.Command(t, unused, "check", "--offline", "--config", path).CombinedOutput()
	return string(out), err
}

func TestSettleYAMLHasUpTo1MiB(t *testing.T) {
	capMemory(t)
	const valid = "aggregates:\n  echo: {http: {url: 'http://127.0.0.1/'}}\n#"
	padded := func(size int) string { return valid + strings.Repeat("x", size-len(valid)) }

	out, err := check(t, padded(mebibyte))
	require.NoError(t, err, out)
	out, err = check(t, padded(mebibyte+1))
	require.Error(t, err)
	require.Contains(t, out, "limit of 1 MiB")
	out, err = checkFile(t, "/dev/zero")
	require.Error(t, err)
	require.Contains(t, out, "limit of 1 MiB")
}

func TestASmallFileCannotExpandPastTheLimit(t *testing.T) {
	capMemory(t)
	yaml := []byte("aggregates:\n  echo:\n    warm:\n    - &a0 [x]\n")
	for i := range 12 {
		yaml = fmt.Appendf(yaml, "    - &a%d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 10))
	}
	out, err := check(t, string(yaml))
	require.Error(t, err)
	require.Contains(t, out, "over the limit")
}
