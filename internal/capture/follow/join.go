package follow

import (
	"slices"

	"github.com/settle/settle/internal/capture/follow/pgtree"
)

// The values of JOINEXPR's jointype.
const innerJoin, leftJoin, rightJoin = 0, 1, 3

// requiredBy lists the FROM items of which a WHERE says that a column IS NOT NULL, so that no row passes without them.
func requiredBy(where *pgtree.Node) (items []int64) {
	const isNotNull = 1
	switch where.Kind() {
	case "BOOLEXPR":
		for _, arg := range where.List("args") {
			if where.Word("boolop") == "and" {
				items = append(items, requiredBy(arg)...)
			}
		}
	case "NULLTEST":
		if arg := where.Field("arg"); where.Int("nulltesttype") == isNotNull && arg.Kind() == "VAR" && arg.Int("varlevelsup") == 0 {
			items = append(items, arg.Int("varno"))
		}
	}
	return items
}

// readJoin reads a FROM, or a part of one, and returns its from items.
func (s *scope) readJoin(node *pgtree.Node, required []int64) (fromItems []*fromItem) {
	var narrowed, optional []*fromItem // by the node's condition; from then on
	switch node.Kind() {
	case "RANGETBLREF":
		return []*fromItem{s.fromItem(node.Int("rtindex"))}
	case "JOINEXPR":
		left, right := s.readJoin(node.Field("larg"), required), s.readJoin(node.Field("rarg"), required)
		fromItems = slices.Concat(left, right)
		joinType := node.Int("jointype")
		isOnTheRight := func(item int64) bool { return slices.Contains(right, s.fromItems[item]) }
		if joinType == leftJoin && slices.ContainsFunc(required, isOnTheRight) { // as Prisma writes an inner join
			joinType = innerJoin
		}
		// An outer join keeps the rows of one side, or of both, whatever its condition says.
		narrowed = map[int64][]*fromItem{innerJoin: fromItems, leftJoin: right, rightJoin: left}[joinType]
		optional = fromItems
		if narrowed != nil {
			optional = map[int64][]*fromItem{leftJoin: right, rightJoin: left}[joinType]
		}
	case "FROMEXPR":
		for _, item := range node.List("fromlist") {
			fromItems = append(fromItems, s.readJoin(item, required)...)
		}
		narrowed = fromItems
	default:
		s.failOnUnknown("a FROM item of the kind %q", node.Kind())
		return nil
	}
	s.implied(node.Field("quals"), narrowed).apply()
	for _, item := range optional {
		item.isOptional = true
	}
	return fromItems
}
