package text_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/text"
)

var cuts = []struct {
	in    string
	limit int
	want  string
}{
	{"", 0, ""},
	{"abc", 0, ""},
	{"abc", 2, "ab"},
	{"abc", 3, "abc"},
	{"日本語", 5, "日"},
	{"日本語", 6, "日本"},
	{"😀😀😀", 3, ""},
	{"a\xffb", 5, "a\uFFFDb"},
	{"a\xffb", 3, "a"},
}

func TestCutEndsBetweenCharacters(t *testing.T) {
	for _, c := range cuts {
		require.Equal(t, c.want, text.Cut(c.in, c.limit), c)
	}
}

func TestPrintableQuotesOnlyWhatATerminalWouldActOn(t *testing.T) {
	for in, want := range map[string]string{
		`日本 "語"`:    `日本 "語"`,
		"a\r\nb":    `"a\r\nb"`,
		"\x1b[2J":   `"\x1b[2J"`,
		"\x9b":      `"\x9b"`,
		"日\u202eab": `"日\u202eab"`,
	} {
		require.Equal(t, want, text.Printable(in))
	}
}

func FuzzCut(f *testing.F) {
	for _, c := range cuts {
		f.Add(c.in, uint8(c.limit))
	}
	f.Fuzz(func(t *testing.T, in string, size uint8) {
		limit := int(size)
		got := text.Cut(in, limit)
		require.True(t, utf8.ValidString(got))
		require.LessOrEqual(t, len(got), limit)
		if utf8.ValidString(in) {
			rest, ok := strings.CutPrefix(in, got)
			require.True(t, ok)
			_, next := utf8.DecodeRuneInString(rest)
			require.True(t, rest == "" || len(got)+next > limit, "one more character would fit")
		}
		require.False(t, strings.ContainsFunc(text.Printable(in), unicode.IsControl))
	})
}
