package release

import (
	"crypto/rand"
	"io"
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
	r.ports = strings.NewReplacer("127.0.0.1:8470", r.addr, "http://127.0.0.1:8000", files.URL, "python3 -m http.server", "true")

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

func (r *reader) save(name, text string) {
	require.NoError(r.t, os.WriteFile(filepath.Join(r.dir, name), []byte(text), 0o600))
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

// follow does what each of a page's blocks says. It calls show once an HTML block is saved.
func (r *reader) follow(page string, show func()) {
	for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(r.ports.Replace(read(r.t, page)), -1) {
		switch language, text := block[1], block[2]; language {
		case "yaml":
			r.save("settle.yaml", text)
		case "js":
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "// "), "\n")
			r.save(name, text)
		case "sql":
			r.save("block.sql", text)
			output(r.t, r.command(`psql -v ON_ERROR_STOP=1 -f block.sql "$DATABASE_URL"`))
		case "sh":
			r.start(text)
		case "console":
			r.session(text)
		case "html":
			r.save("index.html", text)
			show()
		default:
			r.t.Fatalf("nothing runs this block:\n%s", block[0])
		}
	}
}

func TestTutorialWorksAsWritten(t *testing.T) {
	r, site := newReader(t, testenv.Postgres(t).URL, "redis://"+testenv.FreeAddr(t))
	browser := testenv.StartBrowser(t)
	awaitTop := func(row string) { browser.Until(`document.querySelector("li")?.textContent === "` + row + `"`) }

	r.follow("docs/tutorial.md", func() {
		browser.Open(site)
		awaitTop("ada: 350")
	})
	awaitTop("kim: 1000")
	require.Regexp(t, `leaderboard`, output(t, r.command("settle status")))
	require.Regexp(t, `fresh`, output(t, r.command("settle inspect leaderboard 42")))

	// The README's file is for the same tables.
	r.save("readme.yaml", blocks(t, "README.md", "yaml")[0])
	output(t, r.command("settle check --config readme.yaml"))

	r.stop()
	browser.Until(`document.getElementById("doubt").textContent.includes("cannot be reached")`)
}

func TestFollowingWorksAsWritten(t *testing.T) {
	r, _ := newReader(t, testenv.Postgres(t).URL, "redis://"+testenv.FreeAddr(t))
	r.follow("docs/following.md", nil)
}

func TestRecipesWorkAsWritten(t *testing.T) {
	testenv.Program(t, "node")
	purges := make(chan string, 100)
	cdn := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		body, _ := io.ReadAll(req.Body)
		purges <- req.Method + " " + req.Header.Get("Authorization") + " " + string(body)
	}))
	t.Cleanup(cdn.Close)
	r, _ := newReader(t, testenv.Postgres(t).URL, "redis://"+testenv.FreeAddr(t))
	r.env = append(r.env, "SETTLE_TOKEN="+rand.Text(), "SETTLE_GRANT_SECRET="+rand.Text()+rand.Text(), "CDN_PURGE_URL="+cdn.URL, "CDN_TOKEN=cdn")

	r.follow("docs/recipes.md", nil)
	var sent []string
	for len(purges) > 0 {
		sent = append(sent, <-purges)
	}
	require.Contains(t, sent, `POST Bearer cdn {"files": ["https://example.com/globex/2"]}`)
}
