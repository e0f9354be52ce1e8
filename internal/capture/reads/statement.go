package reads

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A Statement is a Read as its Form sees it. ORMs write literals into their SQL, and lists of any
// length. Here each literal that something is compared with is an argument, and each list is one.
type Statement struct {
	Text string // of its form: no literal is left
	// refusal says why it cannot be followed, if that shows without PostgreSQL.
	refusal string
	read    *Read

	asRun, folded words
	args          []any   // of the folded words
	clockArgs     []int64 // see follow.Statement
}

// Statements leaves out those that read nothing, such as BEGIN.
func Statements(reads []Read) (statements []*Statement) {
	for i := range reads {
		for _, ws := range split(reads[i].SQL) {
			s := &Statement{read: &reads[i], asRun: ws, refusal: ws.refusal()}
			if s.refusal != "" || !ws.isHousekeeping() {
				s.fold()
				statements = append(statements, s)
			}
		}
	}
	return statements
}

// IsHousekeeping reports whether SQL only manages its transaction or its session.
func IsHousekeeping(sql string) bool {
	return !slices.ContainsFunc(split(sql), func(ws words) bool { return !ws.isHousekeeping() })
}

// ChangesNames reports whether the names in later statements may mean other tables after SQL.
func ChangesNames(sql string) bool {
	return strings.Contains(strings.ToLower(sql), "set") && slices.ContainsFunc(split(sql), words.changesNames)
}

func (ws words) isHousekeeping() bool {
	return ws[0].is("begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "set", "reset", "show", "deallocate")
}

func (ws words) changesNames() bool {
	for i, w := range ws {
		name, isKnown := ws.at(i + 2).literal()
		if strings.EqualFold(w.Unquoted(), "set_config") && (!isKnown || database.DecidesNames(name)) {
			return true
		}
	}
	namesSetting := func(w word) bool {
		return w.is("schema", "authorization", "all") || w.Kind != sqltext.Literal && database.DecidesNames(w.Unquoted())
	}
	return ws[0].is("set", "reset") && !ws.at(1).is("constraints") && slices.ContainsFunc(ws[:min(len(ws), 4)], namesSetting)
}

func (ws words) refusal() string {
	switch {
	case ws.changesNames():
		return "it changes the search path or the role, and so what names mean; set those when the connection opens"
	case ws.isHousekeeping() || ws[0].is("select", "with", "values", "table", "("):
		return ""
	}
	return "it is no SELECT, and followed code may only read"
}

// A folder writes a statement's words anew.
type folder struct {
	*Statement
	numbers map[string]int // that the placeholders have now
}

func (s *Statement) fold() {
	f, ws := folder{s, map[string]int{}}, s.asRun
	for i := 0; i < len(ws); i++ {
		w := ws[i]
		list, cast, end := f.listAt(i)
		_, isPlain := w.literal()
		switch {
		case list != nil:
			f.put(w, f.add(list))
			s.folded, i = append(s.folded, cast...), end-1
		case w.Kind == sqltext.Placeholder:
			if f.numbers[w.Text] == 0 {
				f.numbers[w.Text] = f.add(f.valueOf(w))
			}
			f.put(w, f.numbers[w.Text])
		case isPlain && ws.isCompared(i):
			f.put(w, f.add(f.valueOf(w)))
		default:
			s.folded = append(s.folded, w)
		}
	}
	s.Text = s.folded.masked().String()
}

func (f folder) add(arg any) (number int) {
	f.args = append(f.args, arg)
	if mayBeClock(arg) {
		f.clockArgs = append(f.clockArgs, int64(len(f.args)))
	}
	return len(f.args)
}

func mayBeClock(arg any) bool {
	switch arg := arg.(type) {
	case string:
		return follow.MayBeClock(arg)
	case []any:
		return slices.ContainsFunc(arg, mayBeClock)
	case foldedList:
		return slices.ContainsFunc(arg, mayBeClock)
	}
	return false
}

// A foldedList is an argument that stands for each of its items. A []any is an array.
type foldedList []any

func (f folder) put(inPlaceOf word, number int) {
	f.folded = append(f.folded, word{Token: sqltext.Token{Kind: sqltext.Placeholder, Text: fmt.Sprint("$", number)}, hasSpaceBefore: inPlaceOf.hasSpaceBefore})
}

// unknown is an argument that may equal any row.
type unknown struct{}

func (f folder) valueOf(w word) any {
	if text, isKnown := w.literal(); isKnown {
		return text
	}
	if number, err := strconv.Atoi(strings.TrimPrefix(w.Text, "$")); w.Kind == sqltext.Placeholder && err == nil && number > 0 && number <= len(f.read.Args) {
		return f.read.Args[number-1]
	}
	return unknown{}
}

// isCompared reports whether a word is one side of an equality, or the array of one.
func (ws words) isCompared(i int) bool {
	isEqualsSign := func(i int) bool { return ws.at(i).is("=") && !ws.at(i-1).is("<", ">", "!", ":") && !ws.at(i+1).is(">") }
	isArray := ws.at(i-1).is("(") && ws.at(i-2).is("any")
	beginsCondition := ws.at(i-1).is("where", "and", "or", "on", "(")
	return isEqualsSign(i-1) || isArray || beginsCondition && isEqualsSign(ws.afterCast(i+1))
}

func (ws words) afterCast(i int) int {
	if ws.at(i).is(":") && ws.at(i+1).is(":") {
		return i + 3
	}
	return i
}

// listAt reads the items of an IN or an ARRAY, if they begin there, are all values, and have the same cast.
func (f folder) listAt(start int) (list foldedList, cast words, end int) {
	ws := f.asRun
	if isList := ws.at(start-1).is("(") && ws.at(start-2).is("in") || ws.at(start-1).is("[") && ws.at(start-2).is("array"); !isList {
		return nil, nil, 0
	}
	for i := start; ; i = end + 1 {
		w := ws.at(i)
		end = min(ws.afterCast(i+1), len(ws))
		if !w.isLiteral() && w.Kind != sqltext.Placeholder || i > start && ws[i+1:end].String() != cast.String() {
			return nil, nil, 0
		}
		list, cast = append(list, f.valueOf(w)), ws[i+1:end]
		if ws.at(end).is(")", "]") {
			return list, cast, end
		} else if !ws.at(end).is(",") {
			return nil, nil, 0
		}
	}
}

// masked keeps only what of the literals can bear on what is read: that one may be the time, and the 2 of ORDER BY 2.
func (ws words) masked() words {
	ws = slices.Clone(ws)
	for i, w := range ws {
		mayBeOrdinal := w.isNumber && len(w.Text) <= 2 && ws.at(i-1).is("by", "(", ",")
		switch {
		case !w.isLiteral() || mayBeOrdinal:
		case follow.IsClockLiteral(w.Token):
			ws[i].Text = "'now'"
		case w.isNumber:
			ws[i].Text = "?"
		default:
			ws[i].Text = "'?'"
		}
	}
	return ws
}

// withNulls has NULL in place of each text, so that none can be wrong for its type.
func (ws words) withNulls() words {
	ws = slices.Clone(ws)
	for i, w := range ws {
		if w.Kind == sqltext.Literal && !follow.IsClockLiteral(w.Token) {
			ws[i].Text = " null"
		}
	}
	return ws
}

func (ws words) placeholders() (highest int) {
	for _, w := range ws {
		if number, err := strconv.Atoi(strings.TrimPrefix(w.Text, "$")); w.Kind == sqltext.Placeholder && err == nil {
			highest = max(highest, number)
		}
	}
	return highest
}
