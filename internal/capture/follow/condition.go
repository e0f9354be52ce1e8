package follow

import (
	"cmp"
	"slices"

	"github.com/settle/settle/internal/capture/follow/pgtree"
)

// facts are the conditions that something implies for each scan.
type facts map[*scan][]condition

func (f facts) apply() {
	for s, conditions := range f {
		s.conditions = append(s.conditions, conditions...)
	}
}

func (f facts) add(more facts) facts {
	for s, conditions := range more {
		f[s] = append(f[s], conditions...)
	}
	return f
}

// anyOfFacts returns what holds if any one alternative does.
func anyOfFacts(alternatives []facts) facts {
	if len(alternatives) == 1 {
		return alternatives[0]
	}
	combined := facts{}
	for _, first := range alternatives[:min(len(alternatives), 1)] {
		for s := range first {
			var either condition
			for _, alternative := range alternatives {
				either.anyOf = append(either.anyOf, alternative[s])
			}
			combined[s] = []condition{either}
		}
	}
	return combined
}

// implied reads a condition, and returns what its being true implies for the rows of the narrowed
// from items. It goes through AND and OR, never through NOT: so NULL is as good as false.
func (s *scope) implied(node *pgtree.Node, narrowed []*fromItem) facts {
	whole, implied := s.value(node), s.impliedByParts(node, narrowed)
	var word string
	if node.Kind() == "BOOLEXPR" {
		word = node.Word("boolop")
	}
	for _, t := range whole.targets {
		filter := condition{filter: t.column}
		switch {
		case word == "and" || !slices.Contains(narrowed, t.fromItem):
		case word != "or":
			implied[t.scan] = append(implied[t.scan], filter)
		case !t.column.needsKey() || !slices.ContainsFunc(implied[t.scan], condition.narrowsEveryBranch):
			implied[t.scan] = []condition{filter}
		}
	}
	return implied
}

func (c condition) narrowsEveryBranch() bool {
	return !slices.ContainsFunc(c.anyOf, func(branch []condition) bool { return len(branch) == 0 })
}

func (s *scope) impliedByParts(node *pgtree.Node, narrowed []*fromItem) facts {
	var args []*pgtree.Node
	if slices.Contains([]string{"BOOLEXPR", "OPEXPR", "SCALARARRAYOPEXPR"}, node.Kind()) {
		args = node.List("args")
	}
	switch kind := node.Kind(); {
	case kind == "BOOLEXPR" && node.Word("boolop") == "and":
		all := facts{}
		for _, arg := range args {
			all.add(s.implied(arg, narrowed))
		}
		return all
	case kind == "BOOLEXPR" && node.Word("boolop") == "or":
		var alternatives []facts
		for _, arg := range args {
			alternatives = append(alternatives, s.implied(arg, narrowed))
		}
		return anyOfFacts(alternatives)
	case kind == "OPEXPR" && len(args) == 2:
		left, right := s.value(args[0]), s.value(args[1])
		return s.tie(node, left, right, narrowed).add(s.tie(node, right, left, narrowed))
	case kind == "SCALARARRAYOPEXPR" && node.Is("useOr"):
		return s.tie(node, s.value(args[0]), s.elementsOf(args[1]), narrowed)
	case kind == "SUBLINK":
		return s.impliedBySublink(node, narrowed)
	}
	return facts{}
}

func (s *scope) elementsOf(array *pgtree.Node) value {
	if array.Kind() != "ARRAYEXPR" || array.Is("multidims") {
		return s.value(array).element()
	}
	var elements []value
	for _, element := range array.List("elements") {
		elements = append(elements, s.value(element))
	}
	return anyOfValues(elements)
}

// impliedBySublink takes an EXISTS or an IN that must be true.
func (s *scope) impliedBySublink(node *pgtree.Node, narrowed []*fromItem) facts {
	query, implied := s.subqueries[node], facts{}
	switch node.Int("subLinkType") {
	case existsSublink:
	case anySublink:
		// A row of the subquery that equals none of ours cannot make the test true.
		s.implied(node.Field("testexpr"), []*fromItem{query.asCompared}).apply()
		implied = s.implied(node.Field("testexpr"), narrowed)
	default:
		return implied
	}
	isAggregate := query.node.Is("hasAggs") || query.node.Field("havingQual") != nil
	hasRowsFromNone := isAggregate && query.node.Field("groupClause") == nil || query.node.Field("groupingSets") != nil
	if hasRowsFromNone {
		return implied
	}
	return implied.add(query.implied(query.node.Field("jointree").Field("quals"), narrowed))
}

// tie returns what an operator's finding v equal to other implies for v's rows.
func (s *scope) tie(node *pgtree.Node, v, other value, narrowed []*fromItem) facts {
	tied := facts{}
	op := s.operator(node.Int("opno"))
	isEquality := op.isEqualityOf(v.family) && cmp.Or(other.family, v.family) == v.family && s.isDeterministic(node.Int("inputcollid"))
	for _, t := range v.targets {
		if !isEquality || !slices.Contains(narrowed, t.fromItem) || t.column.needsKey() {
			continue
		}
		if other.origins == nil {
			t.scan.behind = cmp.Or(t.scan.behind, other.obstacle)
			continue
		}
		var alternatives []facts
		for _, o := range other.origins {
			if o.scan == nil && v.family != textFamily {
				s.isParsed[o.hole] = true
			}
			// A lookup compares the columns themselves, with no cast between.
			if o.scan == nil || o.column.baseType.family == v.family && t.column.baseType.family == v.family {
				alternatives = append(alternatives, facts{t.scan: {{column: t.column, equals: o, operator: op.quoted}}})
			}
		}
		if len(alternatives) == len(other.origins) {
			tied.add(anyOfFacts(alternatives))
		}
	}
	return tied
}
