package sqltext

import (
	"regexp"
	"slices"
	"strings"
)

// A Kind is what a Token is.
type Kind int

// The kinds.
const (
	Other       Kind = iota
	Blank            // white space, or a comment
	Word             // a keyword, or a name with no quotes
	QuotedName       // in any database's quotes
	Literal          // a text
	Placeholder      // $1, or outside PostgreSQL ? and ?1
)

// A Token is one piece of a query. Together they are all of it.
type Token struct {
	Kind Kind
	Text string
}

// A Syntax says how a family of databases writes its tokens.
type Syntax struct{ pattern *regexp.Regexp }

func newSyntax(comment, quotedName, literal, placeholder string) Syntax {
	const word = `[\pL_][\pL\pN_$]*`
	return Syntax{regexp.MustCompile(`(?s)\A(?:(\s+|/\*.*?\*/|` + comment + `)|(` + quotedName + `)|(` + literal + `)|(` + placeholder + `)|(` + word + `)|.)`)}
}

var kindOfGroup = []Kind{Blank, QuotedName, Literal, Placeholder, Word}

// The syntaxes.
var (
	Postgres = newSyntax(`--[^\n]*`, `"(?:[^"]|"")*"`, `[eE]'(?:[^'\\]|\\.|'')*'|'(?:[^']|'')*'|\$(?:[\pL_][\pL\pN_]*)?\$`, `\$\d+`)
	MySQL    = newSyntax(`(?:--\s|#)[^\n]*`, "`(?:[^`]|``)*`", `'(?:[^'\\]|\\.|'')*'|"(?:[^"\\]|\\.|"")*"`, `\?`)
	SQLite   = newSyntax(`--[^\n]*`, `"(?:[^"]|"")*"|\[[^\]]*\]|`+"`(?:[^`]|``)*`", `'(?:[^']|'')*'`, `\$\d+|\?\d*`)
)

// Tokens splits a query.
func (s Syntax) Tokens(query string) (tokens []Token) {
	for query != "" {
		match := s.pattern.FindStringSubmatch(query)
		token := Token{Text: match[0]}
		if group := slices.IndexFunc(match[1:], func(text string) bool { return text != "" }); group >= 0 {
			token.Kind = kindOfGroup[group]
		}
		if opensDollarQuote := token.Kind == Literal && token.Text[0] == '$'; opensDollarQuote {
			if inside, _, isClosed := strings.Cut(query[len(token.Text):], token.Text); isClosed {
				token.Text += inside + token.Text
			}
		}
		tokens, query = append(tokens, token), query[len(token.Text):]
	}
	return tokens
}

// Unquoted returns the name of a Word or a QuotedName.
func (t Token) Unquoted() string {
	if t.Kind != QuotedName {
		return t.Text
	}
	mark := t.Text[len(t.Text)-1:]
	return strings.ReplaceAll(t.Text[1:len(t.Text)-1], mark+mark, mark)
}

// Trim drops the semicolons and comments at the end of a query, so that it can stand inside another.
func (s Syntax) Trim(query string) string {
	for _, token := range slices.Backward(s.Tokens(query)) {
		if token.Kind != Blank && token.Text != ";" {
			break
		}
		query = query[:len(query)-len(token.Text)]
	}
	return query
}

// Renumber replaces each placeholder with what write returns for its number, from 1.
func Renumber(tokens []Token, write func(number int) string) (query string, highest int) {
	var text strings.Builder
	for _, token := range tokens {
		if token.Kind != Placeholder {
			text.WriteString(token.Text)
			continue
		}
		number := numberOf(token, highest)
		highest = max(highest, number)
		text.WriteString(write(number))
	}
	return text.String(), highest
}

// Sources lists the names that stand where a table may: after FROM or JOIN, or in a list after FROM.
func (s Syntax) Sources(query string) (names []string) {
	var (
		isInFrom   = []bool{false} // at each depth of brackets
		wantsTable bool
	)
	tokens := slices.DeleteFunc(s.Tokens(query), func(t Token) bool { return t.Kind == Blank })
	for i, token := range tokens {
		depth := len(isInFrom) - 1
		switch word := strings.ToLower(token.Text); {
		case word == "from", word == "join", word == "straight_join":
			isInFrom[depth], wantsTable = true, true
		case word == "(":
			isInFrom = append(isInFrom, wantsTable)
		case word == ")":
			isInFrom, wantsTable = isInFrom[:max(depth, 1)], false
		case word == ",":
			wantsTable = isInFrom[depth]
		case slices.Contains([]string{"select", "with", "where", "group", "having", "order", "limit", "window", "union"}, word):
			isInFrom[depth], wantsTable = false, false
		case wantsTable && (token.Kind == Word || token.Kind == QuotedName):
			if isSchema := i+1 < len(tokens) && tokens[i+1].Text == "."; !isSchema {
				names, wantsTable = append(names, token.Unquoted()), false
			}
		}
	}
	return names
}
