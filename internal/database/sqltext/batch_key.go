package sqltext

import (
	"cmp"
	"slices"
)

// A column is a name or, with no table, the text of any other expression.
type column struct{ table, name string }

func columnOf(expression phrase) column {
	expression = withoutCasts(expression)
	if table, name, isName := expression.asName(); isName {
		return column{table, name}
	}
	return column{name: "(" + expression.String() + ")"}
}

// is relies on the database refusing a name with no table that could mean two columns.
func (c column) is(other column) bool {
	return c.name == other.name && (c.table == other.table || c.table == "" || other.table == "")
}

// columns are equal to each other in every row.
type columns []column

func (cs columns) has(c column) bool { return slices.ContainsFunc(cs, c.is) }

func (cs columns) meets(others columns) bool { return slices.ContainsFunc(others, cs.has) }

// with adds all that the equalities lead to.
func (cs columns) with(equalities []columns) columns {
	cs = slices.Clone(cs)
	for before := -1; before < len(cs); {
		before = len(cs)
		for _, equal := range equalities {
			for _, c := range equal {
				if cs.meets(equal) && !slices.Contains(cs, c) {
					cs = append(cs, c)
				}
			}
		}
	}
	return cs
}

// ties are what some sources and conditions say of a row.
type ties struct {
	keyed []columns // each holds one of the keys
	equal []columns
}

// leadFrom returns the columns that equal these, or an error unless all keyed ones are among them.
func (t ties) leadFrom(key columns) (columns, error) {
	key = key.with(slices.Concat(t.equal, t.keyed))
	for _, keyed := range t.keyed {
		if !key.meets(keyed) {
			return nil, errUntied
		}
	}
	return key, nil
}

// keyOf returns the columns that hold the one key on which each row of a SELECT depends.
func (s batchScope) keyOf(b block) (key columns, err error) {
	var (
		inner ties
		outer []ties // of each left join
	)
	for _, source := range b.sources {
		its := &inner
		if source.joinedBy.has("left") {
			outer = append(outer, ties{})
			its = &outer[len(outer)-1]
		}
		if err := s.addSource(its, b, source); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(s.addCondition(&inner, b.clauses["where"]), s.addCondition(&inner, b.clauses["having"])); err != nil {
		return nil, err
	}
	if len(inner.keyed) == 0 {
		return nil, errOtherUse
	}
	if key, err = inner.leadFrom(inner.keyed[0]); err != nil {
		return nil, err
	}
	// A left join's columns hold the key or NULL. That ties later joins, but keeps no keys apart.
	keyOrNull := key
	for _, its := range outer {
		if keyOrNull, err = its.leadFrom(keyOrNull); err != nil {
			return nil, err
		}
	}
	for _, source := range b.sources {
		if source.isLateral && !source.joinedBy.has("left") {
			key = append(key, source.passedOn(key)...)
		}
	}
	return key, nil
}

func (s batchScope) addSource(t *ties, b block, source source) error {
	if source.joinedBy.has("right", "full") {
		return errStatement
	}
	outputs, err := s.keyOutputsOf(b, source)
	if err != nil {
		return err
	}
	if outputs != nil {
		t.keyed = append(t.keyed, source.columnsFor(outputs))
	}
	for _, name := range source.usingNames {
		t.equal = append(t.equal, columns{{"", name}, {source.alias, name}})
	}
	return s.addCondition(t, source.on)
}

func (source source) columnsFor(outputs []keyOutput) (key columns) {
	for _, o := range renamed(outputs, source.columns) {
		key = append(key, column{source.alias, o.name})
	}
	return key
}

// keyOutputsOf returns nil for a source that the keys do not reach.
func (s batchScope) keyOutputsOf(b block, source source) ([]keyOutput, error) {
	function, args := source.relation.at(0), source.relation.at(1).inner
	list, _ := args.cut(",")
	countsKeys := source.whole.anywhere(func(ph phrase, i int) bool { return ph[i].is("ordinality") })
	switch {
	case len(source.relation) == 1 && function.isName():
		return s.ctes[function.text], nil
	case !s.usesKeys(source.whole):
		return nil, nil
	case function.is("("):
		return s.query(source.relation)
	case !s.isKeys(list) || countsKeys:
		return nil, errOtherUse
	case function.is("unnest") && !args.has(","):
		return []keyOutput{{source.alias, 0}}, nil
	case function.is("json_table"):
		_, described := args.cut("columns")
		return []keyOutput{{described.at(0).inner.at(0).text, 0}}, nil
	case function.is("json_each", "json_array_elements_text", "jsonb_array_elements_text") && !b.readsPlaceIn(source):
		return []keyOutput{{"value", 0}, {source.alias, 0}}, nil
	}
	return nil, errOtherUse
}

// readsPlaceIn reports whether a SELECT reads where in the batch json_each has found a key.
func (b block) readsPlaceIn(list source) bool {
	isPlace := func(ph phrase, i int) bool {
		isOfAnother := ph.at(i-1).is("as") || ph.at(i-1).is(".") && ph.at(i-2).text != list.alias
		return ph[i].isName() && !isOfAnother && slices.Contains([]string{"key", "id", "rowid", "fullkey", "json"}, ph[i].text)
	}
	for _, clause := range b.clauses {
		if clause.withoutSubqueries().anywhere(isPlace) {
			return true
		}
	}
	return slices.ContainsFunc(b.outputs, func(o output) bool { return o.expression.String() == "*" || o.expression.String() == list.alias+" . *" })
}

func (s batchScope) addCondition(t *ties, condition phrase) error {
	for _, term := range conjuncts(condition) {
		if !s.usesKeys(term) {
			t.equal = append(t.equal, equalityOf(term))
			continue
		}
		chosen, err := s.chosenBy(term)
		if err != nil {
			return err
		}
		t.keyed = append(t.keyed, columns{columnOf(chosen)})
	}
	return nil
}

func equalityOf(term phrase) columns {
	if left, right := term.cut("="); len(right) > 0 && !term.has("or", "xor", "not") {
		return columns{columnOf(left), columnOf(right)}
	}
	return nil
}

// chosenBy returns the expression that a condition requires to be one of the keys.
func (s batchScope) chosenBy(term phrase) (chosen phrase, err error) {
	n := len(term)
	list := term[n-1].inner
	switch {
	case term.has("or", "xor", "not") || !term[n-1].is("("):
		return nil, errOtherUse
	case n == 2 && term[0].is("json_contains"):
		list, chosen = list.cut(",")
	case term.at(n - 2).is("in"):
		chosen = term[:n-2]
	case term.at(n-3).is("=") && term[n-2].is("any", "some"), term.at(n - 3).is("member"):
		chosen = term[:n-3]
	}
	switch {
	case len(chosen) == 0 || s.usesKeys(chosen):
		return nil, errOtherUse
	case s.isKeys(list):
		return chosen, nil
	case !term[n-1].isSubquery():
		return nil, errOtherUse
	}
	_, err = s.query(list)
	return chosen, err
}

// passedOn returns the columns of a lateral subquery that its WHERE makes equal to the key.
func (source source) passedOn(key columns) columns {
	query := source.relation.unwrap()
	if !query.at(0).is("select") || query.has("union", "intersect", "except") {
		return nil
	}
	query, _ = query.cut("limit", "offset", "fetch")
	var (
		b   = readBlock(query)
		own columns
	)
	// A name with no table may well be the subquery's own column.
	isOuter := func(c column) bool {
		return key.has(c) && (c.table != "" || slices.Contains(key, column{c.name, c.name}))
	}
	for _, term := range conjuncts(b.clauses["where"]) {
		if equal := equalityOf(term); slices.ContainsFunc(equal, isOuter) {
			own = append(own, slices.DeleteFunc(equal, isOuter)...)
		}
	}
	return source.columnsFor(b.keyOutputs(own))
}
