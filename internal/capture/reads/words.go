package reads

import (
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database/sqltext"
)

// A word is a token that is no blank. A number is one word.
type word struct {
	sqltext.Token
	isNumber, hasSpaceBefore bool
}

// words are those of one statement.
type words []word

// split returns the statements of a text.
func split(text string) (statements []words) {
	var (
		current  words
		hasSpace bool
	)
	for _, token := range sqltext.Postgres.Tokens(text) {
		isDigit := token.Kind == sqltext.Other && token.Text[0] >= '0' && token.Text[0] <= '9'
		continuesNumber := !hasSpace && current.at(len(current)-1).isNumber && (isDigit || token.Text == "." || token.Kind == sqltext.Word)
		switch {
		case token.Kind == sqltext.Blank:
		case token.Text == ";":
			statements, current = append(statements, current), nil
		case continuesNumber:
			current[len(current)-1].Text += token.Text
		default:
			current = append(current, word{token, isDigit, hasSpace && current != nil})
		}
		hasSpace = token.Kind == sqltext.Blank
	}
	return slices.DeleteFunc(append(statements, current), func(ws words) bool { return ws == nil })
}

func (ws words) at(i int) word {
	if i < 0 || i >= len(ws) {
		return word{}
	}
	return ws[i]
}

func (w word) is(texts ...string) bool {
	return slices.ContainsFunc(texts, func(text string) bool { return strings.EqualFold(w.Text, text) })
}

func (w word) isLiteral() bool { return w.isNumber || w.Kind == sqltext.Literal }

// plainNumber matches those that mean the same as a text, whatever they are cast to.
var plainNumber = regexp.MustCompile(`^(0|[1-9]\d*)(\.\d+)?$`)

// literal returns the text that a literal stands for, unless it has escapes.
func (w word) literal() (text string, isKnown bool) {
	if w.isNumber {
		return w.Text, plainNumber.MatchString(w.Text)
	}
	quoted := strings.TrimLeft(w.Text, "eE")
	if w.Kind != sqltext.Literal || quoted[0] != '\'' || strings.Contains(quoted, `\`) {
		return "", false
	}
	return strings.ReplaceAll(quoted[1:len(quoted)-1], "''", "'"), true
}

func (ws words) String() string {
	var text strings.Builder
	for _, w := range ws {
		if w.hasSpaceBefore {
			text.WriteByte(' ')
		}
		text.WriteString(w.Text)
	}
	return text.String()
}
