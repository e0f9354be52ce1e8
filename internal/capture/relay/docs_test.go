package relay_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/testenv"
)

func TestManualsExamplesAreValid(t *testing.T) {
	t.Parallel()
	db := testenv.SQLite(t)
	install(t, db)
	for _, page := range []string{"outbox.md", "routes.md"} {
		manual, err := os.ReadFile("../../../docs/" + page)
		require.NoError(t, err)
		blocks := regexp.MustCompile("(?s)```(yaml|sql)\n(.*?)```").FindAllStringSubmatch(string(manual), -1)
		require.NotEmpty(t, blocks)
		for _, block := range blocks {
			if block[1] == "sql" {
				db.MustExec(block[2])
				continue
			}
			_, err := config.Parse(page, strings.NewReader(block[2]), []string{"DATABASE_URL=postgres://db.test/app"})
			require.NoError(t, err)
		}
	}
}
