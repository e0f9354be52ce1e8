package release

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func runIn(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "npm_config_offline=true", "npm_config_cache="+t.TempDir(), "PIP_NO_INDEX=1", "PYTHONPATH=.")
	return strings.TrimSpace(output(t, cmd))
}

// repositoryOf returns a new one with these parts of the checkout.
func repositoryOf(t *testing.T, parts ...string) string {
	dir := t.TempDir()
	runIn(t, "../..", "cp", append(append([]string{"-R"}, parts...), dir)...)
	runIn(t, dir, "git", "init", "--quiet")
	runIn(t, dir, "git", "add", ".")
	runIn(t, dir, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--quiet", "--message", "Add the packages")
	return dir
}

func TestTheNodePackageInstallsFromAnArchiveAndFromGit(t *testing.T) {
	t.Parallel()
	repository := repositoryOf(t, "js", "package.json")
	archive := runIn(t, repository, testenv.Program(t, "npm"), "pack", "--silent", "./js")
	for _, source := range []string{filepath.Join(repository, archive), "git+file://" + repository} {
		app := t.TempDir()
		runIn(t, app, "npm", "install", "--prefix", ".", "--no-audit", "--allow-git=all", source)
		require.Equal(t, "function function", runIn(t, app, "node", "--input-type=module", "--eval",
			`import {Settle} from "settle-client"; import {recorder} from "settle-client/reads"; console.log(typeof Settle, typeof recorder)`))
	}
}

func TestThePythonPackageInstallsFromAnArchiveAndFromGit(t *testing.T) {
	t.Parallel()
	python, repository := testenv.Tool(t, "python"), repositoryOf(t, "python")
	runIn(t, repository, python, "-m", "pip", "wheel", "--no-deps", "--no-build-isolation", "./python")
	wheels, err := filepath.Glob(filepath.Join(repository, "*.whl"))
	require.NoError(t, err)
	for _, source := range []string{wheels[0], "git+file://" + repository + "#subdirectory=python"} {
		app := t.TempDir()
		runIn(t, app, python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--target", ".", source)
		require.FileExists(t, filepath.Join(app, "settle_reads", "py.typed"))
		require.Equal(t, "{'value': 7, 'reads': []}", runIn(t, app, python, "-c", "from settle_reads import record; print(record(lambda: 7))"))
	}
}

func TestTheManualsDjangoViewAnswersWithItsReads(t *testing.T) {
	t.Parallel()
	const app = `from django.conf import settings
from django.http import JsonResponse
settings.configure()
load_team_page = lambda id: [id]
`
	program := app + blocks(t, "docs/code.md", "python")[0] + "\nprint(team_for_settle(None, 7).content.decode())"
	require.JSONEq(t, `{"value": [7], "reads": []}`, runIn(t, "../../python", testenv.Tool(t, "python"), "-B", "-c", program))
	lazy := "from settle_reads import *\ntry: record(lambda: {'a': [1, map(str, [])]})\nexcept RecordingError as e: print(e)"
	require.Contains(t, runIn(t, "../../python", testenv.Tool(t, "python"), "-B", "-c", lazy), "would read after the recording")
}
