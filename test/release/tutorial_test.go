package release

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// A reader follows a page of the manual, with its ports changed to free ones.
type reader struct {
	t      *testing.T
	dir    string
	addr   string // the daemon's
	env    []string
	ports  *strings.Replacer
	daemon *exec.Cmd
}

func newReader(t *testing.T, databaseURL, redisURL string) (r *reader, site string) {
	r = &reader{t: t, dir: t.TempDir(), addr: testenv.FreeAddr(t)}
	files := httptest.NewServer(http.FileServer(http.Dir(r.dir)))
	t.Cleanup(files.Close)
	t.Cleanup(r.stop)
	r.ports = strings.NewReplacer("127.0.0.1:8470", r.addr, "http://localhost:8000", files.URL)

	bin := t.TempDir()
	require.NoError(t, os.Symlink(testenv.Binary(t), filepath.Join(bin, "settle")))
	require.NoError(t, os.Symlink(testenv.PostgresProgram(t, "psql"), filepath.Join(bin, "psql")))
	testenv.Program(t, "curl")
	r.env = []string{
		"PATH=" + bin + ":" + os.Getenv("PATH"), "DATABASE_URL=" + databaseURL,
		"SETTLE_REDIS_URL=" + redisURL, "SETTLE_HTTP_ADDR=" + r.addr,
	}
	return r, files.URL
}

func (r *reader) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(r.t.Context(), "bash", "-o", "pipefail", "-c", line)
	cmd.Dir, cmd.Env = r.dir, r.env
	return cmd
}

func (r *reader) add(name, text string) {
	path := filepath.Join(r.dir, name)
	before, _ := os.ReadFile(path)
	require.NoError(r.t, os.WriteFile(path, append(before, text...), 0o600))
}

// start runs a line that starts the daemon, in place of the one before.
func (r *reader) start(line string) {
	r.stop()
	r.daemon = r.command("exec env " + line)
	require.NoError(r.t, r.daemon.Start())
	testenv.Until(r.t, line+" is ready", func() bool { return r.command("curl -fs http://"+r.addr+"/readyz").Run() == nil })
}

func (r *reader) stop() {
	if r.daemon != nil {
		_ = r.daemon.Process.Signal(os.Interrupt)
		_ = r.daemon.Wait()
	}
}

// session runs each "$ command", and compares its output. An ellipsis stands for any text.
func (r *reader) session(text string) {
	for _, step := range regexp.MustCompile(`(?m)^\$ `).Split(text, -1)[1:] {
		line, want, _ := strings.Cut(step, "\n")
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".+")
		require.Regexp(r.t, "^"+pattern+"$", output(r.t, r.command(line)), line)
	}
}

func TestTutorialWorksAsWritten(t *testing.T) {
	r, site := newReader(t, testenv.Postgres(t).URL, "redis://"+testenv.FreeAddr(t))
	browser := testenv.StartBrowser(t)
	awaitTop := func(row string) { browser.Until(`document.querySelector("li")?.textContent === "` + row + `"`) }

	page := r.ports.Replace(read(t, "docs/tutorial.md"))
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(page, -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml":
			r.add("settle.yaml", text)
		case "sh":
			r.start(text)
		case "console":
			r.session(text)
		case "html":
			r.add("index.html", text)
			browser.Open(site)
			awaitTop("ada: 350")
		default:
			t.Fatalf("nothing runs this block:\n%s", block[0])
		}
	}
	awaitTop("kim: 1000")
	require.Regexp(t, `leaderboard`, output(t, r.command("settle status")))
	require.Regexp(t, `fresh`, output(t, r.command("settle inspect leaderboard 42")))
}
