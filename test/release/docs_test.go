package release

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func blocks(t *testing.T, page, language string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found)
	return found
}

func TestGoSnippetsComeFromCheckedExamples(t *testing.T) {
	squeeze := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	var examples []string
	for _, file := range []string{
		"worker/example_test.go", "worker/workertest/workertest_test.go", "client/example_test.go",
		"client/cache/example_test.go", "lockmgr/example_test.go", "daemon/example_test.go", "daemon/example_follow_test.go",
	} {
		examples = append(examples, read(t, file))
	}
	for _, page := range []string{"docs/go.md", "docs/code.md", "docs/cache.md", "docs/locks.md"} {
		for _, snippet := range blocks(t, page, "go") {
			require.Contains(t, squeeze(strings.Join(examples, "\n")), squeeze(snippet), page)
		}
	}
}

func TestTheFollowedEndpointIsTheExamples(t *testing.T) {
	for _, page := range []string{"README.md", "docs/code.md"} {
		for _, snippet := range blocks(t, page, "js") {
			require.Contains(t, read(t, "examples/express/app.mjs"), snippet, page)
		}
		require.Contains(t, blocks(t, page, "yaml"), read(t, "examples/express/settle.yaml"), page)
	}
}

// anchorsOf returns those that GitHub makes of a page's headings.
func anchorsOf(text string) (anchors []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		plain := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(plain, " ", "-"))
	}
	return anchors
}

func TestLinksInTheManualLeadSomewhere(t *testing.T) {
	var pages []string
	for _, pattern := range []string{"*.md", "[a-z]*/*.md", "[a-z]*/*/*.md"} {
		found, err := fs.Glob(os.DirFS("../.."), pattern)
		require.NoError(t, err)
		pages = append(pages, found...)
	}
	require.Contains(t, pages, "docs/tutorial.md")
	for _, page := range pages {
		prose := regexp.MustCompile("(?s)```.*?```|`[^`]*`").ReplaceAllString(read(t, page), "")
		for _, link := range regexp.MustCompile(`\]\(([^):#]*)#?([^):]*)\)`).FindAllStringSubmatch(prose, -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			_, err := os.Stat(filepath.Join("../..", target))
			if assert.NoError(t, err, page) && link[2] != "" {
				assert.Contains(t, anchorsOf(read(t, target)), link[2], "%s links to %s", page, target)
			}
		}
	}
}

func TestTheFencedUpdateRefusesAnEarlierHolder(t *testing.T) {
	const fence = 1798218000123456
	db, update := testenv.Postgres(t), blocks(t, "docs/locks.md", "sql")[0]
	db.MustExec(`create table accounts (id int, balance int, fence bigint); insert into accounts values (1, 0, 0)`)
	db.MustExec(update, 10, fence, 1)
	db.MustExec(update, 20, fence, 1)
	db.MustExec(update, 30, fence-1, 1)
	var balance int
	require.NoError(t, db.QueryRowContext(t.Context(), `select balance from accounts`).Scan(&balance))
	require.Equal(t, 20, balance)
}
