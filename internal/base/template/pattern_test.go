package template_test

import (
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/template"
)

var fits = []struct{ expr, key, cause string }{
	{``, "anything", ""},
	{`\d+`, "42", ""},
	{`\d+`, "42x", "does not fit the key_pattern"},
	{`\d+`, "", "the key is missing"},
	{`(?m)^\d+$`, "42\nx", "does not fit"},
	{`a|ab`, "ab", ""},
	{`a|b`, "ab", "does not fit"},
	{template.OnlyEmptyKey, "", ""},
	{template.OnlyEmptyKey, "k", "only the empty key"},
}

func TestPatternMustMatchTheWholeKey(t *testing.T) {
	for _, c := range fits {
		pattern, err := template.ParsePattern(c.expr)
		require.NoError(t, err)
		if c.cause == "" {
			require.NoError(t, pattern.Check(c.key), c)
		} else {
			require.ErrorContains(t, pattern.Check(c.key), c.cause, c)
		}
	}
	_, err := template.ParsePattern("a)|(b")
	require.Error(t, err, "it would break out of the anchors")
}

func TestGroupsComeFromTheAlternativeThatMatched(t *testing.T) {
	pattern, err := template.ParsePattern(`(u|v)(?P<id>\d+)|(?P<team>[a-z]+):(?P<id>\d+)`)
	require.NoError(t, err)
	require.Subset(t, pattern.Names(), []string{"key", "id", "team"})
	require.Equal(t, map[string]string{"id": "1", "team": ""}, pattern.Groups("u1"))
	require.Equal(t, map[string]string{"id": "2", "team": "red"}, pattern.Groups("red:2"))
}

func FuzzPattern(f *testing.F) {
	for _, c := range fits {
		f.Add(c.expr, c.key)
	}
	f.Add(`(?P<id>\d+)(?P<rest>.*)`, "7up")
	f.Add("a)|(b", "ax")
	f.Fuzz(func(t *testing.T, expr, key string) {
		pattern, err := template.ParsePattern(expr)
		if err != nil || expr == "" {
			return
		}
		// With no anchors, a key fits if the longest match is all of it.
		plain := regexp.MustCompile(expr)
		plain.Longest()
		at := plain.FindStringIndex(key)
		whole := at != nil && at[0] == 0 && at[1] == len(key)
		require.Equal(t, whole, pattern.Check(key) == nil)
		if !whole {
			return
		}
		for _, name := range pattern.Names() {
			value, err := template.FromKey(key, pattern.Groups(key))(name)
			require.NoError(t, err)
			require.Contains(t, key, value)
		}
	})
}
