package sqltext

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// An SQLiteQuery is one whose arguments are bound as text.
//
// SQLite makes a number of '2026' to compare it with a column of a numeric type, but
// not with a computed value, which it then never equals. To bind a number instead
// would only move the fault to computed text. So the query is given an
// expression in the argument's place, which takes the type of the other side.
type SQLiteQuery struct {
	Tables []string // that it may read

	text        string
	aliases     []string // names that it may give to expressions
	lists       []string // names for a json_each of an argument
	comparisons []comparison
}

// A comparison is one of an argument, with the edits that make it hold for a number.
type comparison struct {
	column string // the other side, if that is only a name
	edits  []edit
}

type edit struct {
	start, end int
	text       string
}

// ParseSQLite finds the comparisons of a query's arguments.
func ParseSQLite(query string) *SQLiteQuery {
	q := &SQLiteQuery{text: query, Tables: SQLite.Sources(query)}
	tokens := SQLite.Tokens(query)
	if slices.Contains(tokens, Token{Placeholder, "?"}) { // each copy of it would be one more argument
		q.text, _ = Renumber(tokens, func(number int) string { return "?" + strconv.Itoa(number) })
	}
	whole := SQLite.parse(q.text)
	whole.anywhere(func(ph phrase, i int) bool {
		if ph[i].is("json_each") && ph.at(i+1).inner.at(0).kind == Placeholder {
			alias, _ := aliasOf(ph.from(i + 2))
			q.lists = append(q.lists, "", "json_each", alias)
		}
		return false
	})
	q.read(whole)
	return q
}

// ComparesArguments reports whether WithNumbers can differ from the query.
func (q *SQLiteQuery) ComparesArguments() bool { return len(q.comparisons) > 0 }

// WithNumbers returns the query with its comparisons mended. It leaves alone those with
// one of the Tables' typed columns, given in lower case, so that their indexes serve as before.
func (q *SQLiteQuery) WithNumbers(typedColumns []string) string {
	var edits []edit
	for _, c := range q.comparisons {
		if !slices.Contains(typedColumns, c.column) || slices.Contains(q.aliases, c.column) {
			edits = append(edits, c.edits...)
		}
	}
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.end, b.end)) })
	var (
		mended strings.Builder
		done   int
	)
	for _, e := range edits {
		if isEditedAlready := e.start < done; !isEditedAlready { // as in $1 between a and b
			mended.WriteString(q.text[done:e.start] + e.text)
			done = e.end
		}
	}
	return mended.String() + q.text[done:]
}

func (q *SQLiteQuery) read(ph phrase) {
	var previous phrase
	for rest := ph; len(rest) > 0; {
		left, after := cutOperand(rest)
		if len(left) == 0 {
			if rest[0].is("as") {
				q.aliases = append(q.aliases, rest.at(1).text)
			}
			previous, rest = nil, rest[1:]
			continue
		}
		if previous != nil && len(left) == 1 {
			q.aliases = append(q.aliases, left[0].text)
		}
		q.readComparison(left, after)
		previous, rest = left, after
	}
	for i, p := range ph {
		if namesColumnsOfCTE := p.is("(") && ph.at(i+1).is("as") && ph.at(i+2).is("(", "not", "materialized"); namesColumnsOfCTE {
			for _, name := range p.inner {
				q.aliases = append(q.aliases, name.text)
			}
		}
		if p.is("case") {
			q.readCase(p.inner)
		}
		q.read(p.inner)
	}
}

// readCase reads the comparisons of CASE x WHEN y.
func (q *SQLiteQuery) readCase(ph phrase) {
	subject, branches := ph.cut("when")
	for _, branch := range branches.split("when") {
		value, _ := branch.cut("then")
		q.compare(subject, value)
	}
}

// readComparison reads what follows an operand.
func (q *SQLiteQuery) readComparison(left, rest phrase) {
	if rest.at(0).is("not") {
		rest = rest[1:]
	}
	switch operator := rest.at(0); {
	case operator.is("in") && rest.at(1).is("("):
		q.readIn(left, rest[1])
	case operator.is("between"):
		low, after := cutOperand(rest[1:])
		high, _ := cutOperand(after.from(1))
		q.compare(left, low)
		q.compare(left, high)
	case operator.is("=", "==", "!=", "<>", "<", "<=", ">", ">=", "is"):
		rest = rest[1:]
		for rest.at(0).is("not", "distinct", "from") {
			rest = rest[1:]
		}
		right, _ := cutOperand(rest)
		q.compare(left, right)
		if operator.is("=", "==") && q.isArgument(right) && !q.isArgument(left) {
			// This says no more, but an index on the expression can serve it.
			hint := fmt.Sprintf(" and %s in (%s, %[2]s + 0))", left.in(q.text), right.in(q.text))
			end := right[len(right)-1].end
			q.add(left, edit{left[0].start, left[0].start, "("}, edit{end, end, hint})
		}
	}
}

func (q *SQLiteQuery) readIn(left phrase, list part) {
	// A list has no one type to take, so only a number in its plain spelling counts as one.
	const isPlainNumber = "%[1]s = cast(%[1]s + 0 as text)"
	columns, source := list.inner.from(1).cut("from")
	isListOfArgument := list.isSubquery() && q.isArgument(columns) && source.at(0).is("json_each")
	switch {
	case q.isArgument(left):
		q.replace(left, nil, fmt.Sprintf(isPlainNumber+" and %[1]s + 0 in %[2]s", left.in(q.text), phrase{list}.in(q.text)))
	case isListOfArgument && !source.has("where", "join", ",", "order", "limit", "union"):
		numbers := fmt.Sprintf("\nunion all select value + 0 from %[2]s where "+isPlainNumber, "value", source.in(q.text))
		q.add(left, edit{list.end - 1, list.end - 1, numbers})
	case !list.isSubquery():
		for _, item := range list.inner.split(",") {
			q.compare(left, item)
		}
	}
}

func (q *SQLiteQuery) compare(left, right phrase) {
	isSubquery := func(side phrase) bool { return len(side) == 1 && side[0].isSubquery() }
	lefts, rights := left.unwrap().split(","), right.unwrap().split(",")
	switch {
	case len(left) == 0 || len(right) == 0:
	case len(lefts) > 1 && len(lefts) == len(rights) && !isSubquery(left) && !isSubquery(right): // rows
		for i := range lefts {
			q.compare(lefts[i], rights[i])
		}
	case q.isArgument(right) && !q.isArgument(left):
		const meetsNumber = "%[1]s = cast(%[1]s as numeric) and typeof(%[2]s) in ('integer', 'real')"
		q.replace(right, left, fmt.Sprintf(meetsNumber, right.in(q.text), left.in(q.text)))
	case q.isArgument(left) && !q.isArgument(right):
		q.compare(right, left)
	}
}

// isArgument reports whether an operand is a placeholder, or an element of one that is a JSON array.
func (q *SQLiteQuery) isArgument(operand phrase) bool {
	operand = operand.unwrap()
	table, name, isName := operand.asName()
	return len(operand) == 1 && operand[0].kind == Placeholder || isName && name == "value" && slices.Contains(q.lists, table)
}

// replace makes a number of an argument wherever the condition holds.
func (q *SQLiteQuery) replace(argument, other phrase, condition string) {
	text := fmt.Sprintf(" case when %s then %s + 0 else %[2]s end ", condition, argument.in(q.text))
	q.add(other, edit{argument[0].start, argument[len(argument)-1].end, text})
}

func (q *SQLiteQuery) add(other phrase, edits ...edit) {
	_, column, _ := other.unwrap().asName()
	q.comparisons = append(q.comparisons, comparison{column, edits})
}

// cutOperand returns the expression at the start, as far as it binds more tightly than a comparison.
func cutOperand(ph phrase) (operand, rest phrase) {
	end := 0
	for next := 0; ; next = end + 1 {
		for ph.at(next).is("+", "-", "~", ".") {
			next++
		}
		if !ph.at(next).isValue() {
			break
		}
		end = next + 1
		if ph[next].isName() && ph.at(end).is("(") {
			end++
		}
		for ph.at(end).is("collate", "filter", "over") && end+1 < len(ph) {
			end += 2
		}
		if !ph.at(end).is(".", "||", "->", "->>", "*", "/", "%", "+", "-", "&", "|", "<<", ">>") {
			break
		}
	}
	return ph[:end], ph[end:]
}

// beforeOperands are the keywords that an operand may follow.
var beforeOperands = strings.Fields(`select distinct all from where on and or not when then else having by in between is
	like glob regexp match escape values using as set limit offset returning`)

func (p part) isValue() bool {
	return p.isPair() || p.isNumber() || p.kind != Other && !p.is(beforeOperands...)
}
