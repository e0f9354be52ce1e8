package follow

import (
	"cmp"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// A value is what is known of an expression. The zero value knows nothing.
type value struct {
	family string // of its type; empty for a hole that nothing has given one yet
	// origins has all the places that it may be taken from, unless it is NULL.
	origins []origin
	// targets are columns whose rows matter only through rows in which the value is theirs.
	// So a condition on the value is one on each of them.
	targets  []target
	constant *formula // if it needs no row, but perhaps the query's arguments
	elements string   // the hole for its elements, if it is an array of the key's
	obstacle string   // why it has no origins, if there is something to say
}

// An origin is a part of the key, or a column.
type origin struct {
	hole   string
	scan   *scan
	column *column
}

type target struct {
	scan     *scan
	column   *column
	fromItem *fromItem // through which it is seen

	wasOptional bool // an earlier from item was
	isAlike     bool // the value may only be equal to the column's, as 1.5 is to 1.50
}

// mayBeMadeUp reports whether an outer join may give a NULL in the column's place.
func (t target) mayBeMadeUp() bool { return t.wasOptional || t.fromItem.isOptional }

func valueOfHole(hole string) value {
	switch hole {
	case "":
		return value{}
	case template.KeysName:
		return value{elements: template.KeyName}
	}
	return value{origins: []origin{{hole: hole}}}
}

// element returns the value of an array's elements.
func (v value) element() value {
	return valueOfHole(v.elements)
}

// from returns v as it is seen through a from item.
func (v value) from(s *fromItem) value {
	v.targets = slices.Clone(v.targets)
	for i, t := range v.targets {
		v.targets[i].fromItem, v.targets[i].wasOptional = s, t.fromItem != nil && t.mayBeMadeUp()
	}
	return v
}

// merged returns v as the output of a query in which one row may stand for others that are equal to it.
func (v value) merged() value {
	v.targets = slices.DeleteFunc(slices.Clone(v.targets), func(t target) bool { return t.column.formula != nil && !t.column.isExact() })
	for i, t := range v.targets {
		v.targets[i].isAlike = t.isAlike || !t.column.isExact()
	}
	return v
}

func (v value) isArgument() bool { return v.constant != nil && v.constant.needsKey }

// behind returns v for where a condition on it says nothing of its rows.
func (v value) behind(obstacle string) value {
	for _, t := range v.targets {
		t.scan.behind = cmp.Or(t.scan.behind, obstacle)
	}
	v.targets = nil
	return v
}

// as returns v with a type that keeps its values apart as before, and otherwise nothing.
func (v value) as(t *sqlType) value {
	isRoundedKey := t.rounds && (v.elements != "" || v.isOnlyHoles() || v.isArgument()) // which then equals a row that spells another
	if isRoundedKey || v.family != "" && v.family != t.family {
		return value{obstacle: v.obstacle}
	}
	v.family = t.family
	return v
}

func (v value) isOnlyHoles() bool {
	return v.origins != nil && !slices.ContainsFunc(v.origins, func(o origin) bool { return o.scan != nil })
}

// anyOfValues returns the value of a UNION's column, or of the elements of a list.
func anyOfValues(alternatives []value) (v value) {
	isKnown := true
	for _, alternative := range alternatives {
		if v.family != "" && alternative.family != "" && v.family != alternative.family {
			return value{}
		}
		v.family, isKnown = cmp.Or(v.family, alternative.family), isKnown && alternative.origins != nil
		v.origins, v.targets = append(v.origins, alternative.origins...), append(v.targets, alternative.targets...)
	}
	if !isKnown {
		v.origins = nil
	}
	return v
}

// value reads an expression, once.
func (s *scope) value(node *pgtree.Node) value {
	v, isRead := s.values[node]
	if !isRead && (node.Kind() != "" || len(node.Parts()) > 0) {
		v = s.withFormula(node, s.readValue(node))
		s.values[node] = v
	}
	return v
}

// withFormula adds what can be written of a node as SQL.
func (s *scope) withFormula(node *pgtree.Node, v value) value {
	switch node.Kind() {
	case "CONST":
		if literal := s.literalOf(node); literal != "" {
			v.constant = &formula{sql: sqltext.RowSQL(literal), isAtom: true}
		}
	case "PARAM":
		if node.Int("paramkind") != queryParam || s.sqlType(node.Int("paramtype")).kind == keyform.Time && !s.query.sharesZone() {
			v.constant = nil
		}
	case "VAR":
		v.constant, v.targets = nil, slices.Clone(v.targets) // an outer join may have put NULL in a constant's place
		for i := 0; i < len(v.targets) && !s.isDeterministic(node.Int("varcollid")); i++ {
			v.targets[i].isAlike = true
		}
	default:
		v.constant = nil
		if v.targets != nil { // a cast that keeps the column
			return v
		}
		computed := s.compute(node)
		if computed.targets != nil {
			return computed
		}
		v.constant = computed.constant
	}
	return v
}

// The values of PARAM's paramkind, and of SUBLINK's subLinkType.
const (
	queryParam, sublinkParam                = 0, 2
	existsSublink, anySublink, valueSublink = 0, 2, 4
)

// functionFields has, for each other kind of node that calls a function, the field that names it.
var functionFields = map[string]string{
	"OPEXPR": "opfuncid", "DISTINCTEXPR": "opfuncid", "NULLIFEXPR": "opfuncid", "SCALARARRAYOPEXPR": "opfuncid",
	"AGGREF": "aggfnoid", "WINDOWFUNC": "winfnoid",
}

func (s *scope) readValue(node *pgtree.Node) value {
	switch node.Kind() {
	case "VAR":
		return s.ancestor(node.Int("varlevelsup")).fromItem(node.Int("varno")).column(node.Int("varattno")).as(s.sqlType(node.Int("vartype")))
	case "PARAM":
		s.noteClockArgument(node)
		return s.readParam(node).as(s.sqlType(node.Int("paramtype")))
	case "RELABELTYPE", "COERCETODOMAIN":
		return s.value(node.Field("arg")).as(s.sqlType(node.Int("resulttype")))
	case "COERCEVIAIO":
		return s.readTextCast(s.value(node.Field("arg")), s.sqlType(node.Int("resulttype")))
	case "SUBLINK":
		return s.readSublink(node)
	case "FUNCEXPR":
		return s.readFunction(node)
	case "SQLVALUEFUNCTION":
		const currentDate, lastOfTheClock = 0, 8 // the others tell a role or a schema
		if op := node.Int("op"); op == currentDate {
			s.readDate()
		} else if op <= lastOfTheClock {
			s.readsClock = true
		}
	case "QUERY": // in a place that is new to this code
		s.readQuery(node, s).readOutputs()
		return value{}
	}

	for _, part := range node.Parts() {
		s.value(part)
	}
	if field, isCall := functionFields[node.Kind()]; isCall && node.Int(field) >= firstUserOID {
		s.readAllOf(s.function(node.Int(field)))
	}
	if node.Kind() == "NULLIFEXPR" { // its first argument, or NULL
		first := s.value(node.List("args")[0])
		return value{family: first.family, origins: first.origins}
	}
	return value{}
}

func (s *scope) readParam(node *pgtree.Node) value {
	switch kind, number := node.Int("paramkind"), node.Int("paramid"); {
	case kind == queryParam && number > 0 && number <= int64(len(s.params)):
		return s.params[number-1]
	case kind == sublinkParam && s.compared != nil:
		return s.compared.column(number)
	}
	return value{}
}

// readTextCast knows a part of the key that is parsed, and a column that is written as a trigger writes it.
func (s *scope) readTextCast(v value, to *sqlType) value {
	isWrittenOneWay := func(c *column) bool {
		return c != nil && (c.kind == keyform.Integer || c.kind == keyform.UUID || c.baseType.isEnum)
	}
	switch {
	case v.family == textFamily && v.isOnlyHoles():
		return value{origins: v.origins}.as(to)
	case to.family == textFamily && len(v.origins) == 1 && isWrittenOneWay(v.origins[0].column):
		v.family = textFamily
		return v
	}
	return value{}
}

func (s *scope) readSublink(node *pgtree.Node) value {
	query := s.readQuery(node.Field("subselect"), s)
	s.subqueries[node] = query
	switch node.Int("subLinkType") {
	case existsSublink:
		return value{}
	case valueSublink:
		first := query.output(1)
		return value{family: first.family, origins: first.origins}
	}
	query.readOutputs()

	compared := &fromItem{scope: query}
	compared.column = func(number int64) value { return query.output(number).from(compared) }
	query.asCompared = compared
	outer := s.compared
	s.compared = compared
	s.value(node.Field("testexpr"))
	s.compared = outer
	return value{}
}
