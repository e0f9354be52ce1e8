//go:build release

package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

const tag = "v0.99.0"

// A user has a machine of their own, on which the module's URL leads to a local
// clone of the last commit, tagged as a release.
type user struct {
	t     *testing.T
	clone string
	env   []string
}

func (u user) run(dir, name string, args ...string) string {
	u.t.Helper()
	cmd := exec.CommandContext(u.t.Context(), name, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), u.env...)
	return output(u.t, cmd)
}

func (u user) in(t *testing.T) user {
	u.t = t
	return u
}

func newUser(t *testing.T) user {
	u := user{t: t, clone: t.TempDir()}
	u.run(root, "git", "clone", "--quiet", ".", u.clone)
	u.run(u.clone, "git", "tag", "--force", tag)
	u.env = []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://" + u.clone + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE=" + module,
		// The real module cache must not learn of a version that was never released.
		// It still serves the dependencies.
		"GOMODCACHE=" + t.TempDir(), "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
		"GOPROXY=file://" + u.run(root, "go", "env", "GOMODCACHE") + "/cache/download," + u.run(root, "go", "env", "GOPROXY"),
	}
	return u
}

func TestReleaseWorksOutsideTheCheckout(t *testing.T) {
	u := newUser(t)

	t.Run("archive", func(t *testing.T) {
		u, dir := u.in(t), t.TempDir()
		u.run(u.clone, "make", "dist", "DIST="+dir, "PLATFORMS="+runtime.GOOS+"/"+runtime.GOARCH)
		name := fmt.Sprintf("settle_%s_%s_%s", tag[1:], runtime.GOOS, runtime.GOARCH)
		archive, err := os.ReadFile(filepath.Join(dir, name+".tar.gz"))
		require.NoError(t, err)
		sums, err := os.ReadFile(filepath.Join(dir, "SHA256SUMS"))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name), string(sums))

		u.run(dir, "tar", "-xzf", name+".tar.gz")
		binary := filepath.Join(dir, name, "settle")
		info, err := buildinfo.ReadFile(binary)
		require.NoError(t, err)
		require.Contains(t, info.Settings, debug.BuildSetting{Key: "CGO_ENABLED", Value: "0"})
		useBinary(t, binary)
	})

	t.Run("go install", func(t *testing.T) {
		u, dir := u.in(t), t.TempDir()
		u.run(dir, "env", "GOBIN="+dir, "go", "install", module+"/cmd/settle@"+tag)
		useBinary(t, filepath.Join(dir, "settle"))
	})

	t.Run("library", func(t *testing.T) {
		u, dir := u.in(t), t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/app")))
		u.run(dir, "go", "mod", "init", "example.com/app")
		u.run(dir, "go", "get", module+"@"+tag)
		u.run(dir, "go", "mod", "tidy")
		require.Equal(t, `"report 42"`, u.run(dir, "go", "run", ".", testenv.StartRedis(t).Addr))
	})
}

// useBinary runs the demo, and then a daemon from event to value.
func useBinary(t *testing.T, binary string) {
	t.Setenv("SETTLE_TEST_BINARY", binary)
	redis := testenv.StartRedis(t).URL()
	settle := func(args ...string) string { return output(t, testenv.Command(t, redis, args...)) }

	require.Contains(t, settle("version"), "settle "+tag+" ")
	t.Log(settle("demo", "--duration", "3s")) // it exits non-zero if a value is stale

	app := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "built from ", r.URL.Path)
	}))
	defer app.Close()
	daemon := testenv.StartDaemon(t, redis, fmt.Sprintf(`aggregates: {report: {http: {url: "%s/{key}"}}}`, app.URL))
	settle("emit", "report", "42", "--wait")
	require.Equal(t, "built from /42", settle("get", "report", "42"))
	daemon.Stop()
}
