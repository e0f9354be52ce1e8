package follow

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/database/sqltext"
)

// These bound the work on views and CTEs that are used many times over.
const mostScans, mostQueries = 256, 4096

// An analysis finds a query's scans, what it reads of each, and the conditions on them.
type analysis struct {
	*catalog
	query                       Query
	scans                       []*scan
	queries                     int
	refusals                    []string
	readsClock, hasClockLiteral bool
	readings                    []string        // see objects
	isParsed                    map[string]bool // the parts of the key that are compared as something else than text
	outermost                   *pgtree.Node    // the query on whose outputs there is no condition
}

func newAnalysis(c *catalog, q Query) *analysis {
	return &analysis{catalog: c, query: q, isParsed: map[string]bool{}}
}

// A scan is one mention of a table.
type scan struct {
	relation      *relation
	reads         map[*column]bool
	readsWholeRow bool
	conditions    []condition
	behind        string // what has kept a condition from it, if anything
	unreported    string // a column that would have tied a Statement's scan, if changes reported it

	computed map[sqltext.RowSQL]*column
	pinned   map[*column]string // to a part of the key
	paths    []path             // nil until it is settled
}

// A scope is one level of a query, at one place where it is used.
type scope struct {
	*analysis
	node   *pgtree.Node // a QUERY; nil for a policy
	parent *scope
	params []value // $1 and so on
	role   oid     // whose row security holds
	// callCollation is set in a function whose call has another than the default. Its parameters take that
	// on, which the tree of its body does not show.
	callCollation oid

	fromItems  map[int64]*fromItem
	values     map[*pgtree.Node]value
	subqueries map[*pgtree.Node]*scope // of SUBLINKs
	compared   *fromItem               // the subquery of the IN whose test is being read
	asCompared *fromItem               // this query, if it is that of an IN
}

// A fromItem is one item of a FROM.
type fromItem struct {
	// column returns a column's value, from 1, and notes that it is read. 0 is the whole row.
	column func(number int64) value
	scope  *scope // of the FROM
	// isOptional is set once an outer join has been read that gives NULLs where the from item has no row.
	isOptional bool
}

// readStatement reads the query itself.
func (a *analysis) readStatement(node *pgtree.Node, keys keyLayout) {
	params := make([]value, len(a.query.Args))
	for i, arg := range a.query.Args {
		params[i] = valueOfHole(holeOf(arg))
		params[i].constant = a.query.argumentOf(i+1, keys)
		if a.query.isOfCode {
			params[i].elements = holeOf(arg) + elementsMark
		}
	}
	a.noteClockLiterals(a.query.Text)
	a.outermost = node
	if a.err == nil {
		a.readQuery(node, &scope{analysis: a, params: params, role: a.role}).readOutputs()
	}
}

// widenIfUntested trusts nothing but the tables' names in the tree of a later PostgreSQL.
func (a *analysis) widenIfUntested() (warnings []string) {
	if a.version <= newestVersion {
		return nil
	}
	for _, s := range a.scans {
		s.conditions, s.readsWholeRow, s.behind = nil, true, "a version of PostgreSQL that is new to Settle"
	}
	return []string{fmt.Sprintf("this release knows PostgreSQL %d to %d, so on %d each change invalidates all keys; upgrade Settle", oldestVersion, newestVersion, a.version)}
}

// failOnUnknown gives up on something that may read tables in a way that this package does not know.
func (a *analysis) failOnUnknown(format string, args ...any) {
	a.fail(unfollowable{fmt.Errorf("the query has %s, which Settle does not know; list its triggers yourself", fmt.Sprintf(format, args...))})
}

func (s *scope) child(node *pgtree.Node) *scope {
	return &scope{
		analysis: s.analysis, node: node, parent: s, params: s.params, role: s.role, callCollation: s.callCollation,
		fromItems: map[int64]*fromItem{}, values: map[*pgtree.Node]value{}, subqueries: map[*pgtree.Node]*scope{},
	}
}

// readQuery reads all that decides which rows a query has. Its outputs are read only when they are used.
func (a *analysis) readQuery(node *pgtree.Node, parent *scope) *scope {
	const selectCommand = 1
	s := parent.child(node)
	a.queries++
	switch {
	case a.err != nil:
		return parent.child(nil)
	case a.queries > mostQueries || len(a.scans) > mostScans:
		a.fail(unfollowable{fmt.Errorf("with its views and functions put in, the query reads tables more than %d times, or has over %d parts", mostScans, mostQueries)})
		return parent.child(nil)
	case node.Kind() != "QUERY" || node.Int("commandType") != selectCommand || node.Is("hasModifyingCTE"):
		a.refuse("it changes data, and only a SELECT can be followed")
		return parent.child(nil)
	}

	s.readJoin(node.Field("jointree"), requiredBy(node.Field("jointree").Field("quals")))
	for _, branch := range branchesOf(node.Field("setOperations")) {
		s.fromItem(branch)
	}
	for _, field := range []string{"havingQual", "limitCount", "limitOffset", "windowClause"} {
		s.value(node.Field(field))
	}
	decidesRows := node.Is("hasTargetSRFs") || comparesRows(node.Field("setOperations"))
	for _, entry := range node.List("targetList") {
		if isSortedOrGrouped := entry.Int("ressortgroupref") != 0; isSortedOrGrouped || decidesRows {
			s.outputOf(entry)
		}
	}
	return s
}

func (a *analysis) refuse(refusal string) {
	if !slices.Contains(a.refusals, refusal) {
		a.refusals = append(a.refusals, refusal)
	}
}

// refuseUnlessAccepted refuses something whose changes no trigger would see.
func (a *analysis) refuseUnlessAccepted(name Table, what string) {
	isAccepted := slices.ContainsFunc(a.query.Accept, func(accepted string) bool {
		accepted = strings.TrimSuffix(strings.TrimSpace(accepted), "()")
		return strings.EqualFold(accepted, name.Name) || strings.EqualFold(accepted, name.Schema+"."+name.Name)
	})
	if !isAccepted {
		a.refuse(fmt.Sprintf("%s %s; if it reads nothing that changes, or you invalidate for it yourself, add it to accept", name, what))
	}
}

// branchesOf lists the from items that a UNION, INTERSECT or EXCEPT combines.
func branchesOf(operation *pgtree.Node) []int64 {
	switch operation.Kind() {
	case "":
		return nil
	case "RANGETBLREF":
		return []int64{operation.Int("rtindex")}
	}
	return append(branchesOf(operation.Field("larg")), branchesOf(operation.Field("rarg"))...)
}

// comparesRows reports whether a set operation is anything but UNION ALL.
func comparesRows(operation *pgtree.Node) bool {
	const union = 1
	if operation.Kind() != "SETOPERATIONSTMT" {
		return false
	}
	return operation.Int("op") != union || !operation.Is("all") || comparesRows(operation.Field("larg")) || comparesRows(operation.Field("rarg"))
}

// outputs lists the entries of the select list.
func (s *scope) outputs() []*pgtree.Node {
	return slices.DeleteFunc(slices.Clone(s.node.List("targetList")), func(entry *pgtree.Node) bool { return entry.Is("resjunk") })
}

func (s *scope) readOutputs() { s.output(0) }

// output is the column of a from item that is this query.
func (s *scope) output(number int64) value {
	outputs := s.outputs()
	if number > 0 && number <= int64(len(outputs)) {
		return s.outputOf(outputs[number-1])
	}
	for _, entry := range outputs {
		s.outputOf(entry)
	}
	return value{}
}

func (s *scope) outputOf(entry *pgtree.Node) value {
	var v value
	if branches := branchesOf(s.node.Field("setOperations")); branches != nil {
		var alternatives []value
		for _, branch := range branches {
			alternatives = append(alternatives, s.fromItem(branch).column(entry.Int("resno")).from(s.fromItem(branch)))
		}
		v = anyOfValues(alternatives)
	} else {
		v = s.value(entry.Field("expr"))
	}
	v.targets = slices.DeleteFunc(slices.Clone(v.targets), func(t target) bool { return t.fromItem.scope != s })
	if obstacle := s.obstacleTo(entry); obstacle != "" && s.node != s.outermost {
		return v.behind(obstacle)
	}
	if s.mergesRows() {
		return v.merged()
	}
	return v
}

// mergesRows reports whether rows bear on each other's output for being equal.
func (s *scope) mergesRows() bool {
	hasClause := slices.ContainsFunc([]string{"groupClause", "distinctClause", "windowClause"}, func(field string) bool { return s.node.Field(field) != nil })
	return hasClause || comparesRows(s.node.Field("setOperations"))
}

// obstacleTo names what, if anything, lets a row of this query bear on output rows that
// have another value in this column. A condition on the column then says nothing of the row.
func (s *scope) obstacleTo(entry *pgtree.Node) string {
	isAmong := func(clauses []*pgtree.Node) bool {
		return slices.ContainsFunc(clauses, func(clause *pgtree.Node) bool { return clause.Int("tleSortGroupRef") == entry.Int("ressortgroupref") })
	}
	switch {
	case s.node.Field("limitCount") != nil || s.node.Field("limitOffset") != nil:
		return "a LIMIT or OFFSET"
	case s.node.Field("groupingSets") != nil:
		return "grouping sets"
	case s.node.Is("hasDistinctOn") && !isAmong(s.node.List("distinctClause")):
		return "a DISTINCT ON of other columns"
	case slices.ContainsFunc(s.node.List("windowClause"), func(window *pgtree.Node) bool { return !isAmong(window.List("partitionClause")) }):
		return "a window that is not partitioned by that column"
	}
	return ""
}
