package follow

import (
	"fmt"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/database/sqltext"
)

// The values of RANGETBLENTRY's rtekind.
const (
	relationEntry      = 0
	subqueryEntry      = 1
	joinEntry          = 2
	functionEntry      = 3
	tableFunctionEntry = 4
	valuesEntry        = 5
	cteEntry           = 6
)

// fromItem reads an entry of the query's range table, once.
func (s *scope) fromItem(index int64) *fromItem {
	if s.fromItems[index] == nil {
		s.fromItems[index] = &fromItem{scope: s, column: unknownColumn}
		if entries := s.node.List("rtable"); index > 0 && index <= int64(len(entries)) {
			s.fromItems[index].column = s.readEntry(entries[index-1], s.fromItems[index])
		} else {
			s.failOnUnknown("a column of no FROM item")
		}
	}
	return s.fromItems[index]
}

func unknownColumn(int64) value { return value{} }

func (s *scope) readEntry(entry *pgtree.Node, self *fromItem) func(int64) value {
	own := func(column func(int64) value) func(int64) value {
		return func(number int64) value { return column(number).from(self) }
	}
	switch kind := entry.Int("rtekind"); {
	case kind == relationEntry:
		s.value(entry.Field("tablesample"))
		return own(s.readRelation(s.relation(entry.Int("relid"))))
	case kind == subqueryEntry:
		return own(s.readQuery(entry.Field("subquery"), s).output)
	case kind == cteEntry:
		return own(s.readCTE(entry))
	case kind == functionEntry:
		return own(s.readFunctions(entry))
	case kind == joinEntry:
		return s.aliasesFor(entry.List("joinaliasvars"))
	case kind == tableFunctionEntry, kind == valuesEntry:
		s.value(entry)
	case entry.Has("groupexprs"): // from PostgreSQL 18 on
		return s.aliasesFor(entry.List("groupexprs"))
	default:
		s.failOnUnknown("a FROM item of the kind %d", kind)
	}
	return unknownColumn
}

// aliasesFor returns the columns of an entry that only gives names to expressions.
func (s *scope) aliasesFor(expressions []*pgtree.Node) func(int64) value {
	return func(number int64) value {
		if number > 0 && number <= int64(len(expressions)) {
			return s.value(expressions[number-1])
		}
		for _, expression := range expressions {
			s.value(expression)
		}
		return value{}
	}
}

func (s *scope) readRelation(r *relation) func(int64) value {
	switch {
	case r.id < firstUserOID:
		s.refuseUnlessAccepted(r.Table, "is a part of PostgreSQL's catalogue, which takes no trigger")
	case r.kind == "v":
		role := r.owner
		if r.isInvokers {
			role = s.analysis.role
		}
		return s.readQuery(r.view, &scope{analysis: s.analysis, role: role}).output
	case r.kind == "r" || r.kind == "p":
		return s.readTable(r)
	case r.kind == "m":
		s.refuseUnlessAccepted(r.Table, "is a materialized view, whose REFRESH fires no trigger")
	case r.kind == "f":
		s.refuseUnlessAccepted(r.Table, "is a foreign table, which changes elsewhere")
	default:
		s.refuseUnlessAccepted(r.Table, "is no table, and takes no trigger")
	}
	return unknownColumn
}

func (s *scope) readTable(r *relation) func(int64) value {
	table := &scan{relation: r, reads: map[*column]bool{}, computed: map[sqltext.RowSQL]*column{}, pinned: map[*column]string{}}
	s.scans = append(s.scans, table)
	columns := func(number int64) value {
		c := r.columns[number]
		if c == nil || c.isVirtual { // the whole row, or a system column
			table.readsWholeRow = true
			return value{}
		}
		table.reads[c] = true
		return value{family: c.baseType.family, origins: []origin{{scan: table, column: c}}, targets: []target{{scan: table, column: c}}}
	}
	s.readPolicies(r, columns)
	return columns
}

// readPolicies takes row security for one more WHERE.
func (s *scope) readPolicies(r *relation, columns func(int64) value) {
	var alternatives []facts
	for _, p := range s.policies(r, s.role, s.query.isOfCode) {
		inner := (&scope{analysis: s.analysis, role: s.role}).child(nil)
		row := &fromItem{scope: inner}
		row.column = func(number int64) value { return columns(number).from(row) }
		inner.fromItems[1] = row
		if s.query.isOfCode { // whose role is not known, so a policy may hold or not
			inner.value(p.condition)
		} else if implied := inner.implied(p.condition, []*fromItem{row}); p.isPermissive {
			alternatives = append(alternatives, implied)
		} else {
			implied.apply()
		}
	}
	anyOfFacts(alternatives).apply()
}

// readCTE reads it anew for each use, as if it were written out there.
func (s *scope) readCTE(entry *pgtree.Node) func(int64) value {
	if entry.Is("self_reference") {
		return func(int64) value { return value{obstacle: "a recursion"} }
	}
	home := s.ancestor(entry.Int("ctelevelsup"))
	for _, cte := range home.node.List("cteList") {
		if cte.Word("ctename") != entry.Word("ctename") {
			continue
		}
		query := s.readQuery(cte.Field("ctequery"), home)
		if !cte.Is("cterecursive") {
			return query.output
		}
		query.readOutputs()
		return func(number int64) value {
			query.output(number).behind("a recursion")
			return value{obstacle: "a recursion"}
		}
	}
	s.fail(fmt.Errorf("the definition of %q was not found", entry.Word("ctename")))
	return unknownColumn
}

func (s *scope) ancestor(levels int64) *scope {
	for ; levels > 0 && s.parent != nil; levels-- {
		s = s.parent
	}
	if isOutsideAllQueries := s.parent == nil; levels != 0 || isOutsideAllQueries {
		s.failOnUnknown("a name from outside itself")
		return s.child(nil)
	}
	return s
}

// readFunctions takes one SQL function that returns rows for a subquery.
func (s *scope) readFunctions(entry *pgtree.Node) func(int64) value {
	calls := entry.List("functions")
	if len(calls) != 1 || entry.Is("funcordinality") || calls[0].Field("funcexpr").Kind() != "FUNCEXPR" || !calls[0].Field("funcexpr").Is("funcretset") {
		s.value(entry.Field("functions"))
		return unknownColumn
	}
	call := calls[0].Field("funcexpr")
	f := s.function(call.Int("funcid"))
	if f.isBuiltIn("unnest") && len(call.List("args")) == 1 {
		element := s.value(call.List("args")[0]).element()
		return func(int64) value { return element }
	}
	body := s.readCall(f, call)
	if body == nil {
		return unknownColumn
	}
	if len(body.outputs()) == len(entry.Field("eref").List("colnames")) {
		return body.output
	}
	body.readOutputs()
	return unknownColumn
}
