package sqltext

import (
	"cmp"
	"fmt"
	"regexp"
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

	text         string
	aliases      []string // names that it may give to expressions
	comparisons  []comparison
	namings      []edit // keep the names that SQLite takes from outputs' texts
	isRenumbered bool

	lists []string // while it is read: the names, here, of each json_each of an argument; "" if it needs none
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
	q.isRenumbered = slices.Contains(tokens, Token{Placeholder, "?"}) // each copy of it would be one more argument
	if q.isRenumbered {
		q.text, _ = Renumber(tokens, func(number int) string { return "?" + strconv.Itoa(number) })
	}
	q.readQuery(SQLite.parse(q.text))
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
	edits = append(edits, q.namings...)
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

// readQuery reads a statement or a subquery.
func (q *SQLiteQuery) readQuery(whole phrase) {
	outer := q.lists
	for _, branch := range whole.split("union", "intersect", "except") {
		q.lists = slices.DeleteFunc(slices.Clone(outer), func(name string) bool { return name == "" })
		for i := range branch {
			if isListOfArgument(branch[i:]) {
				alias, _ := aliasOf(branch.from(i + 2))
				q.lists = append(q.lists, "", "json_each", alias)
			}
		}
		q.read(branch)
		q.keepNames(branch)
	}
	q.lists = outer
}

func isListOfArgument(ph phrase) bool {
	return ph.at(0).is("json_each") && ph.at(1).inner.at(0).kind == Placeholder
}

var numbered = regexp.MustCompile(`\?\d+`)

func (q *SQLiteQuery) keepNames(branch phrase) {
	at := branch.index("select")
	if at < 0 {
		return
	}
	branch, _ = branch[at:].cut("limit", "returning")
	for _, o := range readBlock(branch).outputs {
		if o.name != "" || !hasPlaceholder(o.expression) {
			continue
		}
		name, end := o.expression.in(q.text), o.expression[len(o.expression)-1].end
		if q.isRenumbered {
			name = numbered.ReplaceAllString(name, "?")
		}
		q.namings = append(q.namings, edit{end, end, " as " + Name(name)})
	}
}

func hasPlaceholder(ph phrase) bool {
	return ph.anywhere(func(ph phrase, i int) bool { return ph[i].kind == Placeholder })
}

func (q *SQLiteQuery) read(ph phrase) {
	var (
		previous phrase // the operand just before, if there is one
		isInSet  bool
	)
	for rest := ph; len(rest) > 0; {
		left, after := cutOperand(rest)
		if len(left) == 0 {
			switch {
			case rest[0].is("as"):
				q.aliases = append(q.aliases, rest.at(1).text)
			case rest[0].is("set", "from", "where", "returning"):
				isInSet = rest[0].is("set")
			}
			previous, rest = nil, rest[1:]
			continue
		}
		if previous != nil && len(left) == 1 {
			q.aliases = append(q.aliases, left[0].text)
		}
		isAssigned := isInSet && ph.at(len(ph)-len(rest)-1).is("set", ",")
		isFrame := len(left) == 1 && left[0].is("rows", "range", "groups") && after.has("preceding", "following")
		if !isAssigned && !isFrame {
			q.readComparison(left, after)
		}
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
		if p.isSubquery() {
			q.readQuery(p.inner)
		} else {
			q.read(p.inner)
		}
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
		if operator.is("=", "==") && q.isArgument(right) && !q.isArgument(left) && !hasPlaceholder(left) {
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
	_, column, _ := columns.asName()
	isWholeList := list.isSubquery() && column == "value" && isListOfArgument(source)
	switch {
	case q.isArgument(left):
		q.replace(left, nil, fmt.Sprintf(isPlainNumber+" and %[1]s + 0 in %[2]s", left.in(q.text), phrase{list}.in(q.text)))
	case isWholeList && !source.has("where", "join", ",", "order", "limit", "union"):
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
