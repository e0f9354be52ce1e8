package sqltext

import (
	"slices"
	"strconv"
	"strings"
)

// A phrase is a run of a query's tokens with no blanks, in which brackets and CASE are nested.
type phrase []part

// A part is a token, or a pair of brackets with all that is between them.
type part struct {
	kind       Kind
	text       string // in lower case and with no quotes; of a pair, what opens it
	inner      phrase
	number     int // of a placeholder, from 1
	start, end int // in the query
}

var (
	closerOf      = map[string]string{"(": ")", "[": "]", "case": "end"}
	longOperators = strings.Fields("<= >= <> != == <=> || && :: := -> ->> << >> @> <@")
)

func (s Syntax) parse(query string) phrase {
	whole, _ := nest(s.parts(query), "")
	return whole
}

// parts joins the signs of each operator and of each number, which Tokens leaves apart.
func (s Syntax) parts(query string) (parts phrase) {
	end, highest := 0, 0
	for _, token := range s.Tokens(query) {
		next := part{kind: token.Kind, text: strings.ToLower(token.Unquoted()), start: end, end: end + len(token.Text)}
		end = next.end
		if next.kind == Placeholder {
			next.number = numberOf(token, highest)
			highest = max(highest, next.number)
		}
		switch last := parts.at(len(parts) - 1); {
		case next.kind == Blank:
		case last.end == next.start && last.goesOnWith(next):
			parts[len(parts)-1].text += next.text
			parts[len(parts)-1].end = next.end
		default:
			parts = append(parts, next)
		}
	}
	return parts
}

func numberOf(placeholder Token, highest int) int {
	number, err := strconv.Atoi(placeholder.Text[1:])
	if err != nil { // a bare ?
		return highest + 1
	}
	return number
}

func (p part) goesOnWith(next part) bool {
	isBlob := p.is("x") && next.kind == Literal
	isNumber := p.isNumber() && (next.isNumber() || next.kind == Word || next.is("."))
	return isBlob || isNumber || p.kind == Other && next.kind == Other && slices.Contains(longOperators, p.text+next.text)
}

// nest reads parts up to closer, and returns the others from that on.
func nest(parts phrase, closer string) (nested, rest phrase) {
	for len(parts) > 0 && !parts[0].is(closer) {
		next := parts[0]
		parts = parts[1:]
		if next.isPair() {
			next.inner, parts = nest(parts, closerOf[next.text])
			if len(parts) > 0 {
				next.end, parts = parts[0].end, parts[1:]
			}
		}
		nested = append(nested, next)
	}
	return nested, parts
}

// is reports whether p is one of these keywords or signs.
func (p part) is(texts ...string) bool {
	return (p.kind == Word || p.kind == Other) && p.text != "" && slices.Contains(texts, p.text)
}

func (p part) isPair() bool { return p.is("(", "[", "case") }
func (p part) isName() bool { return p.kind == Word && !p.isPair() || p.kind == QuotedName }
func (p part) isSubquery() bool {
	return p.is("(") && p.inner.unwrap().at(0).is("select", "with", "table", "values")
}

func (p part) isNumber() bool {
	return p.kind == Other && p.text != "" && '0' <= p.text[0] && p.text[0] <= '9'
}

// at returns an empty part past either end.
func (ph phrase) at(i int) part {
	if i < 0 || i >= len(ph) {
		return part{}
	}
	return ph[i]
}

// from returns the parts from i on, if there are any.
func (ph phrase) from(i int) phrase { return ph[min(i, len(ph)):] }

// index finds a keyword or a sign outside all brackets. A column, as in t.offset, is none.
func (ph phrase) index(texts ...string) int {
	for i, p := range ph {
		if p.is(texts...) && !ph.at(i-1).is(".") {
			return i
		}
	}
	return -1
}

func (ph phrase) has(texts ...string) bool { return ph.index(texts...) >= 0 }

func (ph phrase) cut(texts ...string) (before, after phrase) {
	if i := ph.index(texts...); i >= 0 {
		return ph[:i], ph[i+1:]
	}
	return ph, nil
}

func (ph phrase) split(texts ...string) (pieces []phrase) {
	for len(ph) > 0 {
		var piece phrase
		piece, ph = ph.cut(texts...)
		pieces = append(pieces, piece)
	}
	return pieces
}

// unwrap drops the brackets around the whole.
func (ph phrase) unwrap() phrase {
	for len(ph) == 1 && ph[0].is("(") {
		ph = ph[0].inner
	}
	return ph
}

// anywhere reports whether test holds for a part at any depth, given its place in its phrase.
func (ph phrase) anywhere(test func(ph phrase, i int) bool) bool {
	for i, p := range ph {
		if test(ph, i) || p.inner.anywhere(test) {
			return true
		}
	}
	return false
}

// in returns the phrase as the query has it.
func (ph phrase) in(query string) string { return query[ph.at(0).start:ph.at(len(ph)-1).end] }

// String is the same for phrases that differ only in blanks, quotes and letter case.
func (ph phrase) String() string {
	texts := make([]string, len(ph))
	for i, p := range ph {
		texts[i] = p.text
		if p.isPair() {
			texts[i] += " " + p.inner.String() + " " + closerOf[p.text]
		}
	}
	return strings.Join(texts, " ")
}

// asName reads a name such as c, t.c or schema.t.c.
func (ph phrase) asName() (table, name string, isName bool) {
	for i, p := range ph {
		if i%2 == 0 && !p.isName() || i%2 == 1 && !p.is(".") {
			return "", "", false
		}
	}
	return ph.at(len(ph) - 3).text, ph.at(len(ph) - 1).text, len(ph)%2 == 1
}
