package sqltext

import "slices"

// BeforeLimit returns a SELECT up to where its LIMIT is or would be, and the highest placeholder
// in that. Of any other statement it returns nothing.
func (s Syntax) BeforeLimit(query string) (before string, placeholders int) {
	whole := s.parse(query)
	if !whole.at(0).is("select", "with", "(") {
		return "", 0
	}
	whole, _ = whole.cut("limit", "fetch")
	whole.anywhere(func(ph phrase, i int) bool {
		placeholders = max(placeholders, ph[i].number)
		return false
	})
	return whole.in(query), placeholders
}

// A block is one SELECT, cut into its clauses.
type block struct {
	outputs    []output
	distinctOn []phrase
	sources    []source
	clauses    map[string]phrase // by their first word; with no BY
}

type output struct {
	expression phrase
	name       string
}

// A source is one item of a FROM.
type source struct {
	relation phrase // a name, a subquery or a call
	alias    string
	columns  []string // as its alias names them
	whole    phrase

	isLateral  bool
	joinedBy   phrase // the words before it
	on         phrase
	usingNames []string
}

func readBlock(ph phrase) block {
	b := block{clauses: map[string]phrase{}}
	name := "select"
	for i := 1; i < len(ph); i++ {
		switch p := ph[i]; {
		case ph[i-1].is(".", "as"):
			b.clauses[name] = append(b.clauses[name], p)
		case p.is("group", "order") && ph.at(i+1).is("by"):
			name = p.text
			i++
		case p.is("where", "having", "window") || p.is("from") && !ph[i-1].is("distinct"):
			name = p.text
		default:
			b.clauses[name] = append(b.clauses[name], p)
		}
	}

	list := b.clauses["select"]
	if list.at(0).is("distinct") && list.at(1).is("on") {
		b.distinctOn, list = list.at(2).inner.split(","), list.from(3)
	} else if list.at(0).is("distinct", "all") {
		list = list[1:]
	}
	for _, item := range list.split(",") {
		b.outputs = append(b.outputs, readOutput(item))
	}
	b.sources = readSources(b.clauses["from"])
	return b
}

func readOutput(ph phrase) output {
	last, before := ph.at(len(ph)-1), ph.at(len(ph)-2)
	switch {
	case before.is("as"):
		return output{ph[:len(ph)-2], last.text}
	case last.isName() && before.isValue() && !before.is("collate", "over"):
		return output{ph[:len(ph)-1], last.text}
	}
	_, name, _ := withoutCasts(ph).asName()
	return output{ph, name}
}

func readSources(ph phrase) (sources []source) {
	joins := func(i int) bool {
		isCall := ph[i].is("left", "right") && ph.at(i+1).is("(")
		return !isCall && !ph.at(i-1).is(".") && ph[i].is(",", "join", "straight_join", "inner", "cross", "natural", "left", "right", "full", "outer")
	}
	for i := 0; i < len(ph); {
		first := i
		for i < len(ph) && joins(i) {
			i++
		}
		start := i
		for i < len(ph) && !joins(i) {
			i++
		}
		sources = append(sources, readSource(ph[first:start], ph[start:i]))
	}
	return sources
}

func readSource(joinedBy, ph phrase) source {
	s := source{joinedBy: joinedBy, isLateral: ph.at(0).is("lateral")}
	if s.isLateral {
		ph = ph[1:]
	}
	ph, s.on = ph.cut("on")
	ph, using := ph.cut("using")
	s.usingNames = namesIn(using.at(0))

	end := 1
	for ph.at(end).is(".") {
		end += 2
	}
	if ph.at(end-1).isName() && ph.at(end).is("(") {
		end++
	}
	s.whole, s.relation = ph, ph[:min(end, len(ph))]
	s.alias, s.columns = aliasOf(ph.from(end))
	if s.alias == "" {
		s.alias = s.relation[max(len(s.relation)-2, 0):].firstName()
	}
	return s
}

func (ph phrase) firstName() string {
	return ph.at(slices.IndexFunc(ph, part.isName)).text
}

// aliasOf reads [AS] name [(columns)].
func aliasOf(ph phrase) (alias string, columns []string) {
	if ph.at(0).is("as") {
		ph = ph[1:]
	}
	if !ph.at(0).isName() {
		return "", nil
	}
	return ph[0].text, namesIn(ph.at(1))
}

// namesIn returns the first word of each item between brackets.
func namesIn(list part) (names []string) {
	for _, item := range list.inner.split(",") {
		names = append(names, item.at(0).text)
	}
	return names
}

// withoutCasts returns the value under those that change only its type or its collation.
func withoutCasts(ph phrase) phrase {
	for {
		ph = ph.unwrap()
		value, rest := ph.cut("::", "collate")
		isOnlyType := !slices.ContainsFunc(rest, func(p part) bool { return !p.isName() && !p.is("(", "[", ".", "::") })
		switch _, _, isName := value.asName(); {
		case len(ph) == 2 && ph[0].is("cast", "json_quote") && ph[1].is("("):
			ph, _ = ph[1].inner.cut("as")
		case len(rest) > 0 && isOnlyType && (isName || len(value) <= 2):
			ph = value
		default:
			return ph
		}
	}
}

// conjuncts returns the conditions that must all be true if this one is.
func conjuncts(condition phrase) (all []phrase) {
	condition = condition.unwrap()
	switch {
	case len(condition) == 0:
		return nil
	case condition.has("or", "xor") || !condition.has("and"):
		return []phrase{condition}
	}
	for _, piece := range condition.split("and") {
		all = append(all, conjuncts(piece)...)
	}
	return all
}
