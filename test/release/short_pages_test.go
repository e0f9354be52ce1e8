package release

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestShortPagesWorkAsWritten(t *testing.T) {
	for _, page := range []string{"tags", "audit", "batches"} {
		t.Run(page, func(t *testing.T) {
			r, _ := newReader(t, testenv.Postgres(t).URL, "redis://"+testenv.FreeAddr(t))
			for _, block := range regexp.MustCompile("(?s)```(\\w*)\n(.*?)```").FindAllStringSubmatch(read(t, "docs/"+page+".md"), -1) {
				switch language, text := block[1], block[2]; language {
				case "yaml":
					require.NoError(t, os.WriteFile(filepath.Join(r.dir, "settle.yaml"), []byte(text), 0o600))
					output(t, r.command("settle check --offline"))
				case "sh":
					r.start(text)
				case "console":
					r.session(text)
				default:
					t.Fatalf("nothing runs this block:\n%s", block[0])
				}
			}
		})
	}
}
