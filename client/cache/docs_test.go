package cache_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheManualQuotesTheExamples(t *testing.T) {
	page, err := os.ReadFile("../../docs/cache.md")
	require.NoError(t, err)
	examples, err := os.ReadFile("example_test.go")
	require.NoError(t, err)
	words := func(code []byte) string { return strings.Join(strings.Fields(string(code)), " ") }
	snippets := regexp.MustCompile("(?s)```go(.*?)```").FindAllSubmatch(page, -1)
	require.NotEmpty(t, snippets)
	for _, snippet := range snippets {
		require.Contains(t, words(examples), words(snippet[1]))
	}
}
